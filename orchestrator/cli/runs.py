"""`queue runs`."""

import json

from orchestrator.cli.options import JsonOption, ManifestOption, ProfileOption, SkillArgument


def show_runs(
    skill: SkillArgument = None,
    as_json: JsonOption = False,
    manifest: ManifestOption = None,
    profile: ProfileOption = None,
) -> None:
    """List every training of a skill, or of all skills, best first."""
    from orchestrator.cli.selection import get_skill, open_queue
    from orchestrator.views.run_list import build_run_list, format_run_list

    reader = open_queue(manifest, profile)
    states = reader.load_states()
    selected = list(states.values()) if skill is None else [get_skill(states, skill)]
    run_list = build_run_list(reader.paths, selected)
    if as_json:  # json.dumps escapes non-ASCII characters, which the locale may not encode.
        print(json.dumps(json.loads(run_list.model_dump_json()), indent=1))
    else:
        print(format_run_list(run_list))
