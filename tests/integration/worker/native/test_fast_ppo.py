import copy
from dataclasses import asdict

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def make_runner(native, load_task_cfg):
    from mjlab.rl import MjlabOnPolicyRunner, RslRlVecEnvWrapper
    from mjlab.tasks.registry import load_rl_cfg

    def make(fast):
        task = "Mjlab-Cartpole-Balance"
        env = RslRlVecEnvWrapper(native.make_env(load_task_cfg(task, num_envs=32)))
        settings = asdict(load_rl_cfg(task)) | {"upload_model": False}
        runner = MjlabOnPolicyRunner(env, settings, None, "cpu")
        if fast:
            native.enable_fast_ppo(runner)
        return runner

    return make


def get_weights(runner):
    from torch.nn.utils import parameters_to_vector

    return parameters_to_vector([*runner.alg.actor.parameters(), *runner.alg.critic.parameters()])


@pytest.mark.parametrize("activation", ["elu", "swish"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 2e-2)])
def test_fast_layers_match_torch(monkeypatch, activation, dtype, tolerance):
    import torch
    from rsl_rl.modules import MLP

    from orchestrator.worker.native import layers

    monkeypatch.setattr(layers, "GRADIENT_DTYPE", getattr(torch, dtype))
    torch.manual_seed(0)
    mlp = MLP(20, 6, (96, 48), activation)
    inputs = (5 * torch.randn(200, 20)).requires_grad_()
    leaves = [inputs, *mlp.parameters()]

    actual, expected = layers.fast_forward(mlp, inputs), mlp(inputs)

    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=0)
    gradients = [
        torch.autograd.grad(outputs.square().sum(), leaves) for outputs in (actual, expected)
    ]
    for approximate, exact in zip(*gradients, strict=True):
        assert (approximate - exact).norm() < tolerance * exact.norm()


# The adaptive rate jumps where the KL crosses a limit, so rounding can change a whole iteration.
@pytest.mark.parametrize(
    ("dtype", "schedule", "tolerance"), [("float32", "adaptive", 1e-3), ("bfloat16", "fixed", 0.05)]
)
def test_fast_iteration_matches_a_stock_iteration(
    make_runner, monkeypatch, dtype, schedule, tolerance
):
    import torch

    from orchestrator.worker.native import layers

    monkeypatch.setattr(layers, "GRADIENT_DTYPE", getattr(torch, dtype))
    updates, rates = [], []
    for fast in (True, False):
        runner = make_runner(fast)
        runner.alg.schedule = schedule
        start = get_weights(runner)
        runner.learn(1)
        updates.append(get_weights(runner) - start)
        rates.append(runner.alg.learning_rate)

    assert 0 < (updates[0] - updates[1]).norm() < tolerance * updates[1].norm()
    assert rates[0] == rates[1]


@pytest.mark.parametrize("saved_fast", [True, False])
def test_checkpoints_are_compatible_between_fast_and_stock_runners(
    make_runner, tmp_path, saved_fast
):
    saver, loader = make_runner(saved_fast), make_runner(not saved_fast)
    stock_settings = copy.deepcopy(loader.alg.optimizer.state_dict()["param_groups"][0])
    saver.learn(1)
    saver.save(str(tmp_path / "model.pt"))

    loader.load(str(tmp_path / "model.pt"))
    assert get_weights(loader).equal(get_weights(saver))
    loader.learn(1)

    assert get_weights(loader).isfinite().all() and not get_weights(loader).equal(
        get_weights(saver)
    )
    settings = loader.alg.optimizer.state_dict()["param_groups"][0]
    assert settings == stock_settings | {"lr": settings["lr"]}


def test_export_matches_the_policy(make_runner, tmp_path):
    import onnxruntime

    runner = make_runner(fast=True)
    runner.learn(1)
    runner.export_policy_to_onnx(str(tmp_path))
    observations = runner.env.get_observations()[:1]

    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    [exported] = session.run(None, {"obs": observations["actor"].numpy()})

    expected = runner.get_inference_policy()(observations).detach().numpy()
    assert exported == pytest.approx(expected, abs=1e-5)


def test_optimizer_hook_can_skip_a_step(make_runner):
    runner = make_runner(fast=True)
    runner.alg.optimizer.register_step_pre_hook(lambda optimizer, *_: optimizer.zero_grad())
    start = get_weights(runner)

    runner.learn(1)

    assert get_weights(runner).equal(start)


def test_subclasses_are_not_modified(native, make_runner, monkeypatch):
    from orchestrator.worker.native import fast_ppo

    def make_subclass_instance(instance):
        instance.__class__ = type("Custom", (type(instance),), {})

    custom_algorithm, custom_actor = make_runner(fast=False), make_runner(fast=False)
    make_subclass_instance(custom_algorithm.alg)
    make_subclass_instance(custom_actor.alg.actor)
    accelerated = set()
    fast_forward = fast_ppo.fast_forward
    monkeypatch.setattr(
        fast_ppo, "fast_forward", lambda m, x: accelerated.add(m) or fast_forward(m, x)
    )

    for runner in (custom_algorithm, custom_actor):
        native.enable_fast_ppo(runner)
        runner.learn(1)

    assert accelerated == {custom_actor.alg.critic.mlp}
