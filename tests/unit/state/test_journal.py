import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import UserError
from orchestrator.state.events import AttemptEnded, AttemptStarted, RetryRequested
from orchestrator.state.journal import Journal
from retry_policies import Decision, Remedies

skills = st.sampled_from(["walk", "größe\u2028[b]", "7"])
numbers = st.integers(1, 3)
strings = st.text('aß走"\\\n\r\0\u2028')
remedies = st.builds(Remedies, num_envs=st.integers(1, 4096))


def build_event_strategy(event_type, **fields):
    event_type.model_rebuild()
    fields |= {
        name: strings
        for name, field in event_type.model_fields.items()
        if field.annotation is str and name != "skill"
    }
    return st.builds(event_type, skill=skills, format=st.just(1), time=st.floats(0, 2e9), **fields)


decisions = st.none() | st.builds(
    Decision, explanation=strings, remedies=remedies, resume_at_most=numbers
)
events = st.one_of(
    build_event_strategy(AttemptStarted, number=numbers, remedies=remedies),
    build_event_strategy(
        AttemptEnded, number=numbers, seconds=st.floats(0, 1e6), decision=decisions
    ),
    build_event_strategy(RetryRequested, afresh=st.booleans()),
)


def serialize_events(events):
    return b"".join(event.model_dump_json().encode() + b"\n" for event in events)


@settings(deadline=None, max_examples=60, database=None)
@given(written=st.lists(events, max_size=8), fraction=st.floats(0, 1), zero_count=st.integers(0, 9))
def test_partial_last_line_is_ignored_and_replaced_on_append(
    tmp_path_factory, written, fraction, zero_count
):
    directory = tmp_path_factory.mktemp("journal")
    truncated = directory / "truncated"
    complete = directory / "complete"
    content = serialize_events(written)
    prefix = content[: round(fraction * len(content))]
    truncated.write_bytes(prefix + bytes(zero_count))  # A power loss can leave trailing zero_count.
    complete.write_bytes(serialize_events(written[: prefix.count(b"\n")]))
    assert Journal(truncated).skills == Journal(complete).skills

    request = RetryRequested(skill="walk")
    Journal(truncated).append(request)
    assert truncated.read_bytes() == complete.read_bytes() + serialize_events([request])


def test_invalid_line_is_rejected_with_line_number(tmp_path):
    line = serialize_events([RetryRequested(skill="walk")])
    (tmp_path / "journal").write_bytes(line + b"{oops\n" + line)
    with pytest.raises(UserError, match="journal:2"):
        Journal(tmp_path / "journal")


@pytest.mark.parametrize(
    "remaining_skills",
    [None, [], ["first"], ["other"] * 2, ["other"] * 5],
    ids=["deleted", "emptied", "shortened", "replaced", "regrown"],
)
@pytest.mark.parametrize("operation", ["refresh", "append"])
def test_history_matches_file_after_truncation(tmp_path, remaining_skills, operation):
    def serialize_requests(names):
        return serialize_events(RetryRequested(skill=name, time=1) for name in names)

    path = tmp_path / "journal"
    path.write_bytes(serialize_requests(["first", "later"]))
    journal = Journal(path)
    path.unlink()
    if remaining_skills is not None:
        path.write_bytes(serialize_requests(remaining_skills))

    expected = set(remaining_skills or [])
    if operation == "append":
        journal.append(RetryRequested(skill="appended"))
        expected.add("appended")
    else:
        journal.refresh()
    assert journal.skills.keys() == expected
    assert journal.skills == Journal(path).skills
