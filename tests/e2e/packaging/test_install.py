"""Installs the package from a wheel and from a git URL, outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import closing

import onnx
import pytest
from support.workspace import REPOSITORY, TestWorkspace

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("packaging")]

MANIFESTS = ("skills.yaml", "acrobatics.yaml")


def run_process(*command, cwd):
    """Run `command` without PYTHONPATH, which could shadow the installed package."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(command, cwd=cwd, env=env, text=True)


def install_package(requirement, venv):
    """Create the virtual environment `venv`, install `requirement` and return site-packages."""
    run_process(sys.executable, "-m", "venv", "--without-pip", venv, cwd=venv.parent)
    [site_packages] = venv.glob("lib/*/site-packages")
    # Reuses the installed dependencies. Python does not process the .pth files of a directory
    # that is added this way, so the editable install of the checkout is not importable.
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = venv / "bin" / "python"
    options = ["--no-deps", "--no-build-isolation", "--ignore-installed"]
    run_process(python, "-m", "pip", "install", *options, requirement, cwd=venv)
    location = run_process(python, "-c", "import orchestrator as o; print(o.__file__)", cwd=venv)
    assert location.startswith(str(site_packages))
    return site_packages


def read_installed_files(site_packages):
    return {
        path.relative_to(site_packages): path.read_bytes()
        for path in site_packages.rglob("*")
        if path.is_file() and path.suffix != ".pyc" and path.parent.suffix != ".dist-info"
    }


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A copy of the sources, so that building leaves no files in the checkout."""
    root = tmp_path_factory.mktemp("sources")
    for name in ("orchestrator", "retry_policies", "tasks", "motions"):
        shutil.copytree(REPOSITORY / name, root / name)
    readmes = ("README.md", "queue/README.md", "logs/README.md")
    for name in ("pyproject.toml", "LICENSE", ".gitignore", *readmes, *MANIFESTS):
        (root / name).parent.mkdir(exist_ok=True)
        shutil.copy(REPOSITORY / name, root / name)
    return root


@pytest.fixture(scope="module")
def wheel_site_packages(sources, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_process(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, cwd=sources)
    return install_package(next(directory.glob("*.whl")), directory / "venv")


def test_git_url_installs_the_same_files_as_the_wheel(sources, wheel_site_packages, tmp_path):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Add sources"]):
        run_process("git", *arguments, cwd=sources)
    site_packages = install_package(f"git+{sources.as_uri()}", tmp_path / "venv")
    assert read_installed_files(site_packages) == read_installed_files(wheel_site_packages)
    run_process(tmp_path / "venv/bin/queue", "init", "workspace", cwd=tmp_path)
    assert (tmp_path / "workspace" / "skills.yaml").is_file()


def test_installed_wheel_trains_in_a_directory_with_a_space(wheel_site_packages, tmp_path):
    with closing(TestWorkspace(tmp_path)) as workspace:
        assert " " in workspace.root.name
        workspace.env.pop("PYTHONPATH", None)
        workspace.command = (wheel_site_packages.parents[2] / "bin" / "queue",)
        workspace.run_command("init", workspace.root)
        workspace.run_command("run", "skills.yaml", "--profile", "smoke", "--only", "ballkick-flat")
        skills = workspace.get_skills()
    assert len(skills) == 14
    for name in (*MANIFESTS, "motions/cartwheel.csv", "policies/skills.smoke/report.html"):
        assert (workspace.root / name).is_file()
    skill = skills["ballkick-flat"]
    graph = onnx.load(skill["onnx"]).graph
    tensors = (*graph.input, *graph.output)
    assert [tensor.type.tensor_type.shape.dim[1].dim_value for tensor in tensors] == [61, 14]
    assert skill["gif"]
    assert skill["verdict"] == "weak"
