import pytest

from orchestrator.manifest.catalog import OverrideFailure, make_override_key


def test_all_errors_are_reported_with_location_and_suggestion(manifest_workspace):
    failure = OverrideFailure(message="Walk: unknown path 'env.x'", unknown_path=True)
    manifest_workspace.catalog.overrides[make_override_key("Walk", "env.x", "1")] = failure
    manifest_workspace.write_file("tasks/more.yaml", "task: Walk\nname: a\nsed: 1\n")
    errors = manifest_workspace.get_errors("""\
        default: {}
        skills:
          - name: a
            task: Wolk
            iteratons: 5
            seed: 1
            seed: 2
          - name: A
            task: Walk
            num_envs: many
            set:
              env.x: 1
              agent.resume: true
          - {name: ../up, task: Mjlab-Jump-High}
          - {name: hen, task: Walk, needs: [egg, hem]}
          - {name: egg, task: Walk, init_from: hen}
          - name: lost
        profiles:
          unused: {eval: {episode: 3}}
    """)
    hint = "give each skill a unique 'name'"
    assert errors == [
        "skills.yaml:1: unknown key 'default'; did you mean 'defaults'?",
        "skills.yaml:4: unknown task 'Wolk'; did you mean 'Walk'?",
        "skills.yaml:5: unknown key 'iteratons'; did you mean 'iterations'?",
        "skills.yaml:7: duplicate key 'seed' (first on line 6)",
        f"skills.yaml:8: duplicate name 'A' (first: line 3); {hint}",
        "skills.yaml:10: num_envs: expected an integer such as 4096 or 25k, not 'many'",
        "skills.yaml:12: set: Walk: unknown path 'env.x'",
        "skills.yaml:13: set: 'agent.resume' is not allowed: the queue resumes automatically; "
        "for an external checkpoint, use 'resume_from'",
        "skills.yaml:14: name: '../up' is not a valid directory name",
        "skills.yaml:15: dependency cycle: hen -> egg -> hen",
        "skills.yaml:15: needs an unknown skill 'hem'; did you mean 'hen'?",
        "skills.yaml:17: this skill has no 'task'",
        "skills.yaml:19: unknown key 'episode'; did you mean 'episodes'?",
        f"tasks/more.yaml:2: duplicate name 'a' (first: skills.yaml); {hint}",
        "tasks/more.yaml:3: unknown key 'sed'; did you mean 'seed'?",
    ]


@pytest.mark.parametrize(
    ("keys", "line", "expected_message"),
    [
        ("num_envs: 0", 3, "num_envs: must be greater than or equal to 1"),
        ("num-envs: 2.5", 3, "expected an integer"),
        ("num_envs: 8\nnum-envs: 16", 4, "duplicate key"),
        ("early-stop:\n  pases: 3", 4, "did you mean 'passes'"),
        ("iterations: 25.000", 3, "ambiguous"),
        ("iterations: 25m", 3, "expected an integer"),
        ("iterations: 25\N{KELVIN SIGN}", 3, "expected an integer"),
        ("seed: 1e-9", 3, "expected an integer"),
        ("eval: {episodes: 1,000}", 3, "a comma ends a number"),
        ("eval: {episodes:5}", 3, "with a colon and a space"),
        ("eval: {episodes: }", 3, "not an empty value"),
        ("eval: maybe", 3, "eval: expected true or false"),
        ("eval: {size: 1x2x3}", 3, "a width and a height"),
        ("checkpoint_every: 1:30", 3, "a duration such as"),
        ("memory_limit: 8", 3, "with its unit"),
        ("logger: wand", 3, "did you mean 'wandb'"),
        ("accept: {success: 80}", 3, "write 0.8 or 80%"),
        ("accept: {success: => 0.8}", 3, "expected a threshold"),
        ("accept: {success: >= 0.8}", 3, "put a threshold in quotes"),
        ("accept:\n  success: >= 0.8", 4, "put a threshold in quotes"),
        ("accept:\n  success: > 0.8", 4, "put a threshold in quotes"),
        ("accept:\n  success: >1", 4, "threshold in quotes"),
        ("name: “walk”", 3, "curly quotes"),
        ("set: {agent.run_name: ‘night’}", 3, "curly quotes"),
        ("seed:\u00a01\nskip: no", 3, "non-breaking"),
        ("seed:1\nskip: no", 3, "a space after the colon"),
        ("eval:\n\tframes: 1", 4, "not tabs"),
        ("name: !include other.yaml", 3, "tags are not supported"),
        ("env.sim.njmax: 5", 3, "belongs under 'set'"),
        ("set: {env.w: 0,5}", 3, "split at a comma"),
        ("set: {env.size: (8,8)}", 3, "split at a comma"),
        ("set: # later\n]", 4, "not valid YAML"),
        ("set: {num_envs: 5}", 3, "move it out of 'set'"),
        ("set:\n  env.rewards.upright:\n    # weight: 2", 4, "has no value"),
        ("set:\n- --env.a 1\n- --env.b\n- --env.c 2", 5, "'env.b' has no value"),
        ("set:\n  env.a-b: 1\n  env.a_b: 2", 5, "duplicate (first on line 4)"),
        ("num_envs: 8\nset: {env.scene.num-envs: 16}", 4, "line 3 sets to another value"),
        ("set: {agent.max-iterations: 0}", 3, "alias of 'iterations'"),
        ("set: --agent.load-run x", 3, "use 'resume_from'"),
        ("set: --gpu-ids 0 1", 3, "CUDA_VISIBLE_DEVICES"),
        ("set: --video True", 3, "see 'eval'"),
        ("motion: {fps: 30}", 3, "motion: key 'file' is required"),
        ("needs: walk", 3, "cycle: walk -> walk"),
        ("init_from: wallk", 3, "no skill or file 'wallk'"),
    ],
)
def test_skill_error_reports_line_and_cause(manifest_workspace, keys, line, expected_message):
    error = manifest_workspace.get_error(keys)
    assert error.startswith(f"skills.yaml:{line}: ")
    assert expected_message in error


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("```yaml\nskills: [Walk]\n```\n", "1: not valid YAML"),
        ("```yaml\nskills: [Walk]\n```\n", "Markdown fence"),
        ("defaults:\n\u00a0\u00a0seed: 1\n", "2: this line has a non-breaking"),
        ("skills:\n-\u00a0task: Walk\n", "2: this line has a non-breaking"),
        ("skills: [Walk]\n---\nskills: []\n", "3: expected one document"),
        ("num_envs: 8\n", "1: 'num_envs' belongs in a skill or under 'defaults'"),
        ("skills:\n  walk: {task: Walk}\n", "1: skills: expected a list"),
        ("- Walk\n", "1: expected 'key: value' lines"),
        ("default: &d {seed: 1}\nskills: [{<<: *d, task: Walk}]", "did you mean 'defaults'"),
        ("profiles: {../up: {}}", "is not a valid directory name"),
        ("skills: []\n# café\n".encode("cp1252"), "save the file as UTF-8"),
    ],
)
def test_invalid_document_structure_reports_cause(manifest_workspace, content, expected_message):
    assert any(expected_message in error for error in manifest_workspace.get_errors(content))


@pytest.mark.parametrize(
    "name", ["..", "/etc/x", "a/b", "a\\\\b", "", "a\\nb", "grid.gif", "x" * 121]
)
def test_name_must_be_valid_directory_name(manifest_workspace, name):
    assert manifest_workspace.get_error(f'name: "{name}"').startswith("skills.yaml:3: name: ")


def test_two_errors_in_one_value_do_not_hide_other_errors(manifest_workspace):
    errors = manifest_workspace.get_errors("skills:\n- task: Wolk\n  needs:\n  - [a]\n  - [b]\n")
    assert [error.split(":")[1] for error in errors] == ["2", "4", "5"]


def test_error_in_defaults_is_reported_once(manifest_workspace):
    errors = manifest_workspace.get_errors("defaults: {task: Wolk}\nskills: [{name: a}, {name: b}]")
    assert errors == ["skills.yaml:1: unknown task 'Wolk'; did you mean 'Walk'?"]


def test_unknown_profile_and_profile_skill_are_rejected(manifest_workspace):
    text = "skills: [Walk]\nprofiles:\n  smoke:\n    skills: {wlak: {seed: 1}}"
    assert manifest_workspace.get_errors(text, "smok")[0].endswith(
        "no profile 'smok'; did you mean 'smoke'?"
    )
    assert manifest_workspace.get_errors(text, "smoke") == [
        "skills.yaml:4: the profile names an unknown skill 'wlak'; did you mean 'walk'?"
    ]


def test_each_cycle_is_reported_and_diamond_is_accepted(manifest_workspace):
    needs = {"top": "[l, r]", "l": "end", "r": "end", "end": "[]", "in": "a"}
    needs |= {"a": "b", "b": "a", "x": "y", "y": "z", "z": "x"}
    entries = "".join(f"- {{name: {n}, task: Walk, needs: {on}}}\n" for n, on in needs.items())
    cycles = [
        error.split("cycle: ")[1] for error in manifest_workspace.get_errors(f"skills:\n{entries}")
    ]
    assert cycles == ["a -> b -> a", "x -> y -> z -> x"]


@pytest.mark.parametrize(
    "line",
    [
        "defaults: {env: {KEY=hunter2}}",
        "defaults: {env: {KEY:hunter2}}",
        "defaults: {env: {KEY=hunter2: x}}",
        "defaults: {env: {KEY: x,hunter2}}",
        "defaults: {env: [KEY=hunter2]}",
        "defaults: {env: KEY=hunter2}",
        "defaults: {env: {KEY: [hunter2]}}",
        "defaults: {env: {KEY: *hunter2}}",
        "defaults: {env: {KEY: !hunter2 x}}",
        "defaults: {env: {KEY: “hunter2”}}",
        'defaults: {env: {KEY: "hunter2\\0"}}',
        'defaults: {env: {KEY: "hunter2}}',
        "defaults: {logger: {env: {KEY: hunter2}}}",
        "notify: [{json: //hunter2}]",
        "notify: json://hunter2: x",
        "{notify:json://hunter2}",
        "notfy: json://hunter2",
    ],
)
def test_error_messages_exclude_secrets(manifest_workspace, line):
    assert "hunter2" not in "".join(manifest_workspace.get_errors(line))


def test_serialized_skill_excludes_environment_variables(manifest_workspace):
    skill = manifest_workspace.load_skill("env: {KEY: hunter2}")
    assert "hunter2" not in skill.model_dump_json() + repr(skill)


@pytest.mark.parametrize(
    "template",
    [
        "skills: [{task: Walk, %s}]",
        "defaults: {%s}",
        "profiles: {p: {%s}}",
        "profiles: {p: {skills: {walk: {%s}}}}",
    ],
)
@pytest.mark.parametrize(
    ("section", "expected"),
    [
        ("motion: {file: a.csv, fsp: 30}", "unknown key 'fsp'; did you mean 'fps'?"),
        ("motion: {file: a.csv, size: 3}", "unknown key 'size'; did you mean 'file'?"),
        ("eval: {frame: 3}", "unknown key 'frame'; did you mean 'frames'?"),
        ("early_stop: {evry: 3}", "unknown key 'evry'; did you mean 'every'?"),
    ],
)
def test_unknown_key_is_compared_with_keys_of_its_section(
    manifest_workspace, template, section, expected
):
    manifest_workspace.write_file("a.csv", "")
    assert manifest_workspace.get_errors(template % section) == [f"skills.yaml:1: {expected}"]
