import pytest

from orchestrator.state.paths import QueuePaths
from orchestrator.state.run_files import RunFiles


@pytest.fixture
def compute_digest(manifest_workspace):
    (manifest_workspace.root / "tasks").mkdir()
    manifest_workspace.write_file("tasks/walk/config.py", "original")
    manifest_workspace.write_file("clip.csv", "original")
    manifest_workspace.catalog.tasks["Walk"].sources = ["walk"]
    skill = manifest_workspace.load_skill("motion: clip.csv")
    paths = QueuePaths(manifest_workspace.manifest, None)
    return lambda: RunFiles(paths, manifest_workspace.catalog).compute_code_digest(skill)


def test_code_digest_is_stable_across_releases(compute_digest):
    """Markers store this digest: another value would make every finished skill stale."""
    assert compute_digest() == "b20178d8097cedca"


@pytest.mark.parametrize(
    ("path", "content", "expected_change"),
    [
        ("tasks/walk/config.py", "an edit", True),
        ("tasks/walk/robot.xml", "new", True),
        ("clip.csv", "an edit", True),
        ("tasks/walk/config.py", "original", False),
        ("tasks/walk/README.md", "new", False),
        ("tasks/walk/.config.py.swp", "new", False),
        ("tasks/walk/__pycache__/config.bin", "new", False),
        ("tasks/other.py", "new", False),
    ],
)
def test_code_digest_covers_task_sources_and_motion(
    manifest_workspace, compute_digest, path, content, expected_change
):
    before = compute_digest()
    manifest_workspace.write_file(path, content)
    assert (compute_digest() != before) == expected_change
