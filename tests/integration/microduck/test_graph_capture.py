"""The tasks' own code does the same tensor operations on every step, with no host sync."""

import pytest
from integration.microduck.constants import FLAT, LAST_STAGE

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("microduck")]

TASKS = [*FLAT, "Velocity-Rough"]


def trace_step(harness, reset_count):
    """Trace a step with resets and a push. Returns the task code's syncs and operations."""
    import torch
    from integration.microduck.op_trace import trace_ops

    env = harness.env
    env.episode_length_buf[:reset_count] = env.max_episode_length
    with trace_ops(batch_sizes=(env.num_envs, reset_count)) as trace:
        env.step(torch.zeros(env.num_envs, 14))
        if "push" in env.cfg.events:
            env.event_manager.get_term_cfg("push").func(env, torch.arange(reset_count))
    assert trace.syncs, "mjlab's own syncs should have been recorded"
    syncs = [caller for caller in trace.syncs if "tasks/microduck" in caller]
    # The one variable shape is mjlab's list of env indices, as it is converted to a mask.
    ops = [op for op in trace.ops if "tasks/microduck" in op[0] and "index_fill_" not in op[1]]
    return syncs, ops


def get_state_addresses(harness):
    import torch

    state = harness.state
    state.invalidate_cache()
    owners = [state, state.servo, harness.action, *state.trackers.values()]
    owners += harness.commands.values()
    return {
        (index, name): value.data_ptr()
        for index, owner in enumerate(owners)
        for name, value in vars(owner).items()
        if torch.is_tensor(value)
    }


@pytest.mark.parametrize("task", TASKS)
def test_steps_are_identical_across_reset_counts_and_stages(get_harness, task, monkeypatch):
    harness = get_harness(task, start="home", iteration=LAST_STAGE)
    monkeypatch.setattr(harness.env.cfg, "weight_stages", {})  # mjlab skips a zero-weight term.
    addresses = get_state_addresses(harness)
    traces = []
    for iteration, reset_count in ((0, 11), (LAST_STAGE, 13)):
        harness.reset(iteration=iteration)
        traces.append(trace_step(harness, reset_count))
    (first_syncs, first_ops), (second_syncs, second_ops) = traces
    assert first_syncs == second_syncs == []
    assert len(first_ops) > 500 and first_ops == second_ops
    assert get_state_addresses(harness) == addresses


@pytest.mark.parametrize(
    "synchronize",
    [
        lambda values: bool(values.any()),
        lambda values: values.tolist(),
        lambda values: values.cpu(),
        lambda values: values[values > 0],
        lambda values: values[[0, 1]],
        lambda values: values.__setitem__(values.long(), 0.0),
        lambda values: [value + 1 for value in values],
        lambda values: [values[env] for env in range(16)],
    ],
)
def test_each_kind_of_sync_is_detected(synchronize):
    import torch
    from integration.microduck.op_trace import trace_ops

    values = torch.ones(16)
    with trace_ops(batch_sizes=(16,)) as trace:
        synchronize(values)
    assert any(__file__ in caller for caller in trace.syncs)
