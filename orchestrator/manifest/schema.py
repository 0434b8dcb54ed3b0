"""The manifest schema. Keys are optional here, because another layer may set them."""

import re
from typing import Annotated, Literal, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
)

from orchestrator.manifest import units

RESERVED_NAMES = ("report.html", "grid.gif")
"""Files that share `policies/<queue>/` with the skill directories."""
_RESERVED_SBATCH_OPTIONS = (
    *("array", "chdir", "error", "export", "job-name", "nodes", "ntasks", "ntasks-per-node"),
    *("output", "requeue", "signal", "time", "wait", "wrap"),
)


class Threshold(NamedTuple):
    operator: Literal[">=", "<=", ">", "<"]
    value: float


def validate_name(name: str) -> str:
    """Return a skill or profile name if it is a valid directory name. Raise ValueError if not."""
    if not name or name.startswith(".") or "/" in name or "\\" in name:
        raise ValueError(f"{name!r} is not a valid directory name")
    if len(name.encode(errors="replace")) > 120:
        raise ValueError(f"{name[:40]!r}... is longer than 120 bytes")
    # Persian text and emoji contain zero-width joiners.
    if not re.sub("[\u200c\u200d]", "", name).isprintable():
        raise ValueError(f"{name!r} has an invisible or control character")
    if name in RESERVED_NAMES:
        raise ValueError(f"{name!r} is reserved for a report file")
    return name


def _validate_variables(variables: dict[str, str]) -> dict[str, str]:
    if any(not name or "=" in name or "\0" in name + text for name, text in variables.items()):
        raise ValueError("a variable has an empty name, '=' in its name, or a null character")
    return variables


def _parse_threshold(value: object) -> object:
    text = value.strip() if isinstance(value, str) else ""
    prefix = next(filter(text.startswith, (">=", "<=", ">", "<", "≥", "≤")), "")
    operator = {"": ">=", "≥": ">=", "≤": "<="}.get(prefix, prefix)
    try:
        amount = units.parse_number(text.removeprefix(prefix).removesuffix("%"))
    except ValueError:
        actual = units.format_value(value)
        raise ValueError(
            f'expected a threshold in quotes, such as ">= 0.8", not {actual}'
        ) from None
    return operator, amount / (100 if text.endswith("%") else 1)


def _validate_success(thresholds: dict[str, Threshold]) -> dict[str, Threshold]:
    if (success := thresholds.get("success")) and success.value > 1:
        raise ValueError(f"success is a fraction up to 1, not {success.value:g}; write 0.8 or 80%")
    return thresholds


def _parse_image_size(value: object) -> object:
    sides = value if isinstance(value, list) else re.split("[xX×]", str(value))
    if len(sides) not in (1, 2):
        raise ValueError(f"expected a width and a height such as 320x240, not {len(sides)} values")
    return [sides[0], units.parse_integer(sides[0]) * 3 // 4] if len(sides) == 1 else sides


def _validate_gpus(gpus: str) -> str:
    if not re.fullmatch(r"0|([\w.-]+:)?1", gpus):
        raise ValueError(f"a job uses one GPU: expected 1, 0 or TYPE:1, not {gpus!r}")
    return gpus


def _parse_time_limit(value: object) -> float:
    text = str(value).strip()
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    if re.fullmatch(r"[\d:.-]+", text):  # Ambiguous: minutes in Slurm, seconds in other keys.
        raise ValueError(f"give {text} a unit, as in 90m or 4h, or write it as 04:00:00")
    return units.parse_duration(value)


def _normalize_sbatch_options(options: dict[str, str]) -> dict[str, str]:
    normalized = {key.lstrip("-").replace("_", "-"): value for key, value in options.items()}
    for key in normalized:
        if not re.fullmatch("[a-z][a-z-]+", key):
            raise ValueError(f"{key!r} is not a long option of sbatch")
        if key in _RESERVED_SBATCH_OPTIONS:
            raise ValueError(f"the queue decides {key!r} itself")
    return normalized


def _normalize_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _wrap_in_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _allow_shorthand(key: str) -> BeforeValidator:
    """Return a validator that expands a scalar to the section `{key: scalar}`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


Integer = Annotated[int, BeforeValidator(units.parse_integer)]
Count = Annotated[Integer, Field(ge=1, le=10**9)]
Boolean = Annotated[bool, BeforeValidator(units.parse_boolean)]
Duration = Annotated[float, BeforeValidator(units.parse_duration), Field(gt=0)]
Size = Annotated[int, BeforeValidator(units.parse_size), Field(gt=0, lt=2**60)]
Text = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
Line = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00-\x1f]*$")]
Name = Annotated[str, AfterValidator(validate_name)]
Verbatim = Annotated[str, StringConstraints(strip_whitespace=False)]
Names = Annotated[list[str], BeforeValidator(_wrap_in_list)]
Pixels = Annotated[Integer, Field(ge=16, le=4096)]
Thresholds = dict[str, Annotated[Threshold, BeforeValidator(_parse_threshold)]]
Logger = Literal["auto", "wandb", "tensorboard"]
Physics = Literal["auto", "warp", "native"]
MotionCheck = Literal["quaternion_order", "joint_limits", "ground", "jumps", "repeats"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, defer_build=True)


class Eval(Section):
    enabled: Boolean = True
    """Whether to evaluate the trained policy and record a GIF."""
    episodes: Annotated[Count, Field(le=100_000)] = 100
    """Episode count for each case of the success test."""
    frames: Annotated[Integer, Field(ge=0, le=3000)] = 300
    """Control steps in the GIF. 0 disables rendering."""
    size: Annotated[tuple[Pixels, Pixels], BeforeValidator(_parse_image_size)] = (320, 240)
    """Width and height of the GIF, in pixels."""


class EarlyStop(Section):
    enabled: Boolean = True
    """Whether training may stop before `iterations`."""
    every: Count | None = None
    """Iterations between two checks. Default: 1/20 of `iterations`."""
    passes: Annotated[Count, Field(le=100)] = 2
    """Consecutive checks that must pass."""
    plateau: Count | None = None
    """Also stop when the reward has not increased for this many iterations."""


class Motion(Section):
    file: Text
    """An `.npz` in the format of mjlab's tracking task, or a CSV in that of its `csv_to_npz`."""
    fps: Annotated[float, BeforeValidator(units.parse_number), Field(ge=1, le=10_000)] | None = None
    """The frame rate. Required for a CSV."""
    allow: Annotated[list[MotionCheck], BeforeValidator(_wrap_in_list)] = []
    """Motion checks to skip."""


class Slurm(Section):
    partition: Line | None = None
    """Default: the cluster's default partition."""
    gpus: Annotated[str, AfterValidator(_validate_gpus)] = "1"
    """GPUs per job: `1`, `0` for the CPU, or a type and count such as `a100:1`."""
    cpus: Count = 4
    """CPU cores per job."""
    memory: Size | None = None
    """Memory per job. Default: the cluster's default."""
    time: Annotated[float, BeforeValidator(_parse_time_limit), Field(ge=60, lt=10**8)] = 4 * 3600
    """Time limit per job, such as `4h` or `1-12:00:00`. A skill that exceeds it is resumed."""
    parallel: Annotated[Count, Field(le=256)] = 4
    """Maximum number of jobs that are queued or running at once."""
    options: Annotated[dict[str, Line], AfterValidator(_normalize_sbatch_options)] = {}
    """Additional long options of `sbatch`, such as `account`. An empty value passes a bare flag."""

    @property
    def uses_gpu(self) -> bool:
        """Whether jobs request a GPU."""
        return self.gpus != "0"


SKILL_SECTIONS: dict[str, type[Section]] = {"motion": Motion, "eval": Eval, "early_stop": EarlyStop}


class Settings(Section):
    """The keys of a skill, which `defaults` and profiles may also set."""

    task: Text | None = None
    """The id of a registered mjlab task. Required."""
    iterations: Count | None = None
    """The total iteration count to train to. Default: the task's."""
    num_envs: Count | None = None
    """Parallel env count of the first attempt. Default: 4096, or 256 on the CPU."""
    seed: Annotated[Integer, Field(ge=0, lt=2**32)] | None = None
    """The random seed. Default: the task's."""
    set: object = None
    """Config overrides: a mapping from dotted paths to values, or mjlab's `train` flags."""
    env: Annotated[dict[str, Verbatim], AfterValidator(_validate_variables)] | None = None
    """Environment variables of the job. Their values never appear in messages."""
    needs: Names | None = None
    """A skill, or a list of skills, that must be done first."""
    skip: Boolean | None = None
    """Keep the skill in the manifest without training it."""
    min_envs: Count | None = None
    """Minimum env count after out-of-memory downgrades. Default: 1/8 of `num_envs`."""
    max_attempts: Count | None = None
    """Maximum number of counted attempts before the skill fails."""
    nan_safe: Boolean | None = None
    """Apply the NaN-safe patch from the first attempt."""
    checkpoint_every: Duration | None = None
    """Maximum time between two checkpoints. The task's `save_interval` also applies."""
    stall_timeout: Duration | None = None
    """Time without progress after which a job is classified as hung. Default: adaptive."""
    memory_limit: Size | None = None
    """Maximum host memory that the job may allocate."""
    logger: Annotated[Logger, BeforeValidator(_normalize_case)] | None = None
    """`wandb`, `tensorboard`, or `auto`: wandb if an API key is configured."""
    physics: Annotated[Physics, BeforeValidator(_normalize_case)] | None = None
    """`warp`, `native` (CPU only), or `auto`: native on the CPU if it supports the task."""
    resume_from: Text | None = None
    """A checkpoint from mjlab's `train` to resume. Mutually exclusive with `init_from`."""
    init_from: Text | None = None
    """The source of the initial weights: a checkpoint file, or a skill, which implies `needs`."""
    motion: Annotated[Motion, _allow_shorthand("file")] | None = None
    """The reference motion of a tracking task: a file path or a section."""
    eval: Annotated[Eval, _allow_shorthand("enabled")] | None = None
    """Evaluation and GIF settings: a boolean or a section."""
    early_stop: Annotated[EarlyStop, _allow_shorthand("enabled")] | None = None
    """Early stopping settings: a boolean or a section."""
    accept: Annotated[Thresholds, AfterValidator(_validate_success)] | None = None
    """Thresholds that the evaluation must meet, such as `{success: ">= 0.8"}`."""


class Entry(Settings):
    name: Name | None = None
    """Names its directories. Default: `cartpole-balance` for `Mjlab-Cartpole-Balance`."""


class Profile(Settings):
    skills: dict[str, Settings | None] | None = None
    """Overlays for individual skills, by name."""


class EntryFile(Section):
    """The schema of a `tasks/NAME.yaml` file."""

    skills: list[Annotated[Entry, _allow_shorthand("task")] | None] | None = None
    """The entries, in training order. In a profile: overlays, by skill name."""


class Manifest(EntryFile):
    defaults: Settings | None = None
    """Default values for the keys of every skill."""
    discover: Boolean = True
    """Also queue the tasks and entries of the files directly in `tasks/`."""
    profiles: dict[Name, Profile | None] | None = None
    """Overlays selected with `--profile`. Each has separate state and results."""
    notify: Names | None = None
    """Apprise URLs that are notified of results and pauses. Requires the `notify` extra."""
    slurm: Slurm | None = None
    """The resources that each job requests with `--executor slurm`."""
