"""The schema of the dict that a task's `success_test()` returns, and checked calls to its hooks."""

from collections.abc import Callable
from typing import Annotated

import torch
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from torch import Tensor

from orchestrator.manifest.errors import format_suggestion
from orchestrator.worker.errors import ConfigError
from orchestrator.worker.native import UnsupportedTaskError

Trace = dict[str, Tensor]
Hook = Callable[..., object]
Name = Annotated[str, Field(min_length=1)]


def _validate_edges(edges: list[float]) -> list[float]:
    if edges != sorted(set(edges)):
        raise ValueError(f"the bin edges {edges} must be strictly increasing")
    return edges


Edges = Annotated[list[float], Field(min_length=2, max_length=21), AfterValidator(_validate_edges)]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Map(_StrictModel):
    axes: Annotated[dict[Name, Edges], Field(min_length=2, max_length=2)]
    values: Hook

    def compute_values(self, trace: Trace, num_envs: int) -> dict[str, Tensor]:
        """Call `values`, and check that it returns both axes and one number per env."""
        values = call_hook("map", self.values, dict(trace))
        if not isinstance(values, dict) or not self.axes.keys() <= values.keys():
            raise ConfigError(f"the success test's map must return a dict with {list(self.axes)}")
        return {k: _require_shape(f"map value '{k}'", v, num_envs) for k, v in values.items()}


class Case(_StrictModel):
    seconds: float = Field(gt=0)
    criteria: Annotated[dict[Name, Hook], Field(min_length=1)]
    start: Hook | None = None
    settle: float = Field(default=0, ge=0)
    hold: Hook | None = None
    drive: Hook | None = None
    map: Map | None = None

    def apply_criteria(self, trace: Trace, num_envs: int) -> dict[str, Tensor]:
        """Return the mask of failing envs for each criterion."""
        failures = {}
        for name, criterion in self.criteria.items():
            label = f"criterion '{name}'"
            failed = _require_shape(label, call_hook(label, criterion, dict(trace)), num_envs)
            if failed.dtype != torch.bool:
                raise ConfigError(f"the success test's {label} is {failed.dtype}; expected bool")
            failures[name] = failed
        return failures

    def get_hold_action(self, env: ManagerBasedRlEnv) -> Tensor:
        """Return the action for a settling step: the result of `hold`, or zero."""
        shape = (env.num_envs, env.action_manager.total_action_dim)
        action = call_hook("hold", self.hold, env) if self.hold else torch.zeros(shape)
        return _require_shape("hold", action, *shape)


class SuccessTest(_StrictModel):
    pass_rate: float = Field(gt=0, le=1)
    record: Hook
    cases: Annotated[dict[Name, Case], Field(min_length=1)]
    prepare: Hook | None = None

    def record_frame(self, env: ManagerBasedRlEnv) -> Trace:
        """Call `record` and copy its tensors, which may be views of the simulation's buffers."""
        frame = call_hook("record", self.record, env)
        if not isinstance(frame, dict) or not frame or "time" in frame:
            raise ConfigError("the success test's record must return a dict with no key 'time'")
        for name, value in frame.items():
            row_shape = getattr(value, "shape", ())[1:]
            _require_shape(f"record '{name}'", value, env.num_envs, *row_shape)
        return {name: value.clone() for name, value in frame.items()}


def load_success_test(env_cfg: ManagerBasedRlEnvCfg) -> SuccessTest | None:
    """Return the validated result of `env_cfg.success_test()`, or None if the task has none."""
    hook = getattr(env_cfg, "success_test", None)
    if hook is not None and not callable(hook):
        raise ConfigError(f"success_test must be a function, not a {type(hook).__name__}")
    declared = call_hook("declaration", hook)
    try:
        return None if declared is None else SuccessTest.model_validate(declared)
    except ValidationError as error:
        raise ConfigError(f"the success test is malformed: {_format_error(error)}") from None


def call_hook(label: str, hook: Hook | None, *arguments: object) -> object:
    """Call `hook` if it is set, and convert its exception to a `ConfigError` that names `label`."""
    try:
        return hook(*arguments) if hook else None
    except (UnsupportedTaskError, MemoryError):
        raise
    except Exception as error:
        message = f"the success test's {label} raised {type(error).__name__}: {error}"
        raise ConfigError(message) from error


def _format_error(error: ValidationError) -> str:
    # A misspelt key is reported both as unknown and as missing. The first is more useful.
    detail = min(error.errors(), key=lambda entry: entry["type"] != "extra_forbidden")
    location = detail["loc"]
    path = ".".join(map(str, location))
    if detail["type"] == "extra_forbidden":
        model = SuccessTest if len(location) == 1 else Case if len(location) == 3 else Map
        return f"unknown key '{path}'{format_suggestion(str(location[-1]), [*model.model_fields])}"
    if detail["type"] == "missing":
        return f"'{path}' is missing"
    if detail["type"] == "model_type":
        return f"{path or 'the return value'} must be a dict"
    return f"'{path}': {detail['msg']}"


def _require_shape(label: str, value: object, *shape: int) -> Tensor:
    if isinstance(value, Tensor) and value.shape == shape:
        return value
    actual = f"shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
    raise ConfigError(
        f"the success test's {label} must be a tensor of shape {list(shape)}, "
        f"with one row per env; got {actual}"
    )
