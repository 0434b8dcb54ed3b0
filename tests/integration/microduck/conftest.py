import functools
import importlib

import pytest


@pytest.fixture(scope="session")
def import_duck_module(shipped_tasks):
    return lambda name: importlib.import_module(f"workspace_tasks.microduck.{name}")


@pytest.fixture(scope="session")
def load_cfg(shipped_tasks):
    from mjlab.tasks.registry import load_env_cfg

    return lambda task: load_env_cfg(f"Duck-{task}")


@pytest.fixture(scope="session")
def make_harness(shipped_tasks):
    from integration.microduck.harness import Harness

    return Harness


@pytest.fixture(scope="session")
def get_harness(make_harness):
    """One env of each task serves every test, and is reset for each."""
    get_cached = functools.cache(make_harness)
    return lambda task, **options: get_cached(task).reset(**options)
