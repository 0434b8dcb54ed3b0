"""Roll out an exported policy on new episodes to produce a verdict and GIFs."""

from orchestrator.state.job_specs import EvalSpec
from orchestrator.state.paths import JobPaths


def run_evaluation(spec: EvalSpec, directory: JobPaths) -> None:
    """Write `evaluation.json` and the GIFs into `directory.policy`."""
    # Imported here because the renderer process imports this package and must not load torch.
    from orchestrator.worker.evaluation.evaluator import write_evaluation

    write_evaluation(spec, directory)
