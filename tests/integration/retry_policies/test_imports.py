import inspect
import subprocess
import sys

from support.workspace import REPOSITORY

from orchestrator.worker import errors
from retry_policies import Evidence, LogDigest, Observed, Policies, read_log


def test_package_imports_only_the_standard_library():
    command = [sys.executable, "-S", "-c", "import retry_policies, sys; print(*sys.modules)"]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=True)
    packages = {name.partition(".")[0] for name in result.stdout.split()}
    assert packages - sys.stdlib_module_names == {"__main__", "retry_policies"}


def test_classifier_matches_every_worker_exception(tmp_path):
    """The classifier matches these by class name and module path, without importing them."""
    log_path = tmp_path / "train.log"
    error_types = [
        error_type
        for _, error_type in inspect.getmembers(errors, inspect.isclass)
        if issubclass(error_type, Exception)
    ]
    assert error_types
    for error_type in error_types:
        chain = errors.get_exception_chain(error_type("the message"))
        log_path.write_text(f"{error_type.__module__}.{error_type.__name__}: the message\n")
        recorded = Policies().diagnose(Evidence(LogDigest(), Observed(errors=chain)))
        logged = Policies().diagnose(Evidence(read_log(log_path), Observed()))
        assert (recorded.summary, logged) == ("the message", recorded)
