import pytest

from orchestrator.manifest.catalog import (
    BrokenTaskFile,
    OverrideFailure,
    TaskInfo,
    make_override_key,
)


@pytest.fixture
def discovery_workspace(manifest_workspace):
    manifest_workspace.catalog.tasks["My-Hop"] = TaskInfo(iterations=50, seed=0, file="hop.py")
    manifest_workspace.catalog.tasks["Packaged"] = TaskInfo(iterations=50, seed=0, file="package")
    return manifest_workspace


def test_task_file_is_queued_last_and_package_is_not(discovery_workspace):
    skills = discovery_workspace.load_skills("defaults: {num_envs: 64}\nskills: [Walk]")
    assert list(skills) == ["walk", "my-hop"]
    assert (skills["my-hop"].num_envs, skills["my-hop"].iterations) == (64, 50)


def test_listed_task_is_not_queued_twice(discovery_workspace):
    assert list(
        discovery_workspace.load_skills("skills: [{name: mine, task: My-Hop, skip: true}]")
    ) == ["mine"]


def test_discover_false_queues_only_listed_tasks(discovery_workspace):
    discovery_workspace.write_file("tasks/more.yaml", "task: Walk")
    assert discovery_workspace.load_skills("discover: false") == {}
    assert list(discovery_workspace.load_skills("discover: no\nskills: [My-Hop]")) == ["my-hop"]


def test_discovered_name_collision_adds_suffix(discovery_workspace):
    listed, discovered = discovery_workspace.load_skills(
        "skills: [{name: My-Hop, task: Walk}]"
    ).values()
    assert (listed.name, discovered.task) == ("My-Hop", "My-Hop")
    assert discovered.name.startswith("my-hop-")


def test_profile_applies_to_discovered_task(discovery_workspace):
    skills = discovery_workspace.load_skills(
        "profiles: {p: {seed: 3, skills: {my-hop: {iterations: 2}}}}", "p"
    )
    assert (skills["my-hop"].seed, skills["my-hop"].iterations) == (3, 2)


def test_inherited_paths_are_optional_for_discovered_task(discovery_workspace):
    failure = OverrideFailure(message="unknown path", unknown_path=True)
    discovery_workspace.catalog.overrides[make_override_key("My-Hop", "env.w", "1")] = failure
    defaults = "defaults: {set: {env.w: 1}}\n"
    assert discovery_workspace.load_skills(defaults)["my-hop"].optional_paths == ["env.w"]
    assert discovery_workspace.get_errors(defaults + "skills: [My-Hop]") == [
        "skills.yaml:1: set: unknown path"
    ]


def test_broken_task_file_blocks_only_its_skills(manifest_workspace):
    manifest_workspace.catalog.broken["hop.py"] = BrokenTaskFile(
        error="NameError: x", tasks=["My-Hop"]
    )
    skills = manifest_workspace.load_skills("skills: [My-Hop, Walk]")
    assert skills["my-hop"].unavailable == "tasks/hop.py fails to import: NameError: x"
    assert skills["walk"].unavailable is None
    assert "tasks/hop.py did not import" in manifest_workspace.get_errors("skills: [Other]")[0]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("task: My-Hop\nseed: 5\n", 2),
        ("# mine\n- task: My-Hop\n  seed: 5\n", 3),
        ("skills:\n\n  - task: My-Hop\n    seed: 5\n", 4),
    ],
)
def test_entry_file_accepts_entry_list_or_skills_key(discovery_workspace, content, line):
    discovery_workspace.write_file("tasks/hop.yaml", content)
    skills = discovery_workspace.load_skills("defaults: {num_envs: 64}\nskills: [Walk]")
    assert list(skills) == ["walk", "my-hop"]
    assert (skills["my-hop"].seed, skills["my-hop"].num_envs) == (5, 64)
    discovery_workspace.write_file("tasks/hop.yaml", content.replace("5", "five"))
    assert discovery_workspace.get_errors("")[0].startswith(f"tasks/hop.yaml:{line}: seed: ")


def test_hidden_and_empty_entry_files_are_ignored(manifest_workspace):
    for name in ("_robot.yaml", ".hop.yaml", "hop.yaml.bak"):
        manifest_workspace.write_file(f"tasks/{name}", "mass: 3")
    manifest_workspace.write_file("tasks/empty.yml", "# later\n")
    assert manifest_workspace.load_skills("") == {}


def test_entry_file_syntax_error_does_not_hide_other_errors(manifest_workspace):
    manifest_workspace.write_file("tasks/a.yaml", "task: [")
    manifest_workspace.write_file("tasks/b.yml", "task: Run")
    files = [error.split(":")[0] for error in manifest_workspace.get_errors("skills: [Wolk]")]
    assert files == ["skills.yaml", "tasks/a.yaml", "tasks/b.yml"]
