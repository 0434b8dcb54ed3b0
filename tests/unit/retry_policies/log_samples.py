"""Builders for small synthetic training logs."""

START = "[INFO] Training with: device=cuda:0, seed=7, rank=0\n"
CHAIN_SEPARATOR = "\nDuring handling of the above exception, another exception occurred:\n\n"
LEARN = "rsl_rl/runners/on_policy_runner.py:learn"
LOAD = "torch/serialization.py:load"
TORCH_OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 96.00 MiB."
NAN_OBS = (
    "ValueError: The observation group 'actor' returned by the environment contains NaN values."
)
ILLEGAL = "torch.AcceleratorError: CUDA error: an illegal memory access was encountered"
OVERFLOW_WARNING = "nefc overflow - please increase njmax to 400\n"
SANITIZE_WARNING = "[ObservationManager] NaN/Inf in 'actor/height' (envs: [3]). Sanitizing to 0.\n"


def make_iteration(number=40, total=900, loss="0.0312", metric="0.2000"):
    return (
        f"{'#' * 80}\n\x1b[1m      Learning iteration {number}/{total}      \x1b[0m \n\n"
        f"      Mean value loss: {loss}\n          Mean reward: 3.10\n"
        f"   Metrics/slip_speed: {metric}\n{'-' * 80}\n       Iteration time: 0.90s\n\n"
    )


def make_traceback(error, *frames, source="call()"):
    lines = ["Traceback (most recent call last):"]
    for frame in frames or (LEARN,):
        path, function = frame.split(":")
        lines += [f'  File "/env/site-packages/{path}", line 12, in {function}', f"    {source}"]
    return "\n".join([*lines, error, ""])


def make_assertion(condition):
    return f"/k/Op.cu:9: op: block: [0,0,0], thread: [1,0,0] Assertion `{condition}` failed.\n"
