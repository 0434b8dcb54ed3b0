"""An MLP's forward and backward passes on the fastest CPU kernels.

Outputs stay float32, so PPO's ratio and its KL schedule see no rounding noise. Only the products
that compute gradients use bfloat16, and only on a CPU that has instructions for it.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable


def _check_cpu(check: str) -> bool:
    return bool(getattr(torch.cpu, check, lambda: False)())


# torch's default, MKL, runs at under half of oneDNN's speed on AMD processors.
USE_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and _check_cpu("_is_avx2_supported")
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)
HAS_BFLOAT16 = USE_ONEDNN and _check_cpu("_is_avx512_bf16_supported")
GRADIENT_DTYPE = torch.bfloat16 if HAS_BFLOAT16 else torch.float32


def _apply_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if USE_ONEDNN and inputs.dtype == torch.float32:
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return nn.functional.linear(inputs, weight, bias)


def _apply_elu_in_place(values: Tensor) -> Tensor:
    """ELU as max(x, exp(min(x, 0)) - 1). torch's own uses expm1, which is far slower than exp2."""
    negative_side = values.clamp(max=0).mul_(math.log2(math.e)).exp2_().sub_(1)
    return torch.maximum(values, negative_side, out=values)


class _EluLayers(torch.autograd.Function):
    """Linear layers with an ELU between each pair, as one node without internal casts."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, *parameters: Tensor) -> Tensor:
        weights = parameters[::2]
        inputs: list[Tensor] = []
        for weight, bias in zip(weights, parameters[1::2], strict=True):
            inputs.append(_apply_elu_in_place(values) if inputs else values)
            values = _apply_linear(inputs[-1], weight, bias)
        ctx.save_for_backward(*inputs, *weights)
        return values

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        depth = len(saved) // 2
        grad = grad.to(GRADIENT_DTYPE)
        grads: list[Tensor] = []
        for layer in reversed(range(depth)):
            inputs = saved[layer].to(grad.dtype)
            weight = saved[depth + layer].to(grad.dtype)
            grads = [_apply_linear(grad.T, inputs.T).float(), grad.sum(dim=0).float(), *grads]
            if layer > 0:
                grad = torch.ops.aten.elu_backward(
                    _apply_linear(grad, weight.T), 1, 1, 1, True, inputs
                )
        return _apply_linear(grad, weight.T).float() if ctx.needs_input_grad[0] else None, *grads


def _is_linear(module: nn.Module) -> bool:
    return type(module) is nn.Linear and module.bias is not None


def _is_elu(module: nn.Module) -> bool:
    return type(module) is nn.ELU and module.alpha == 1


def fast_forward(mlp: nn.Sequential, values: Tensor) -> Tensor:
    """Return `mlp(values)`, up to float32 rounding."""
    modules = list(mlp)
    while modules:
        module = modules.pop(0)
        if not (_is_linear(module) and values.ndim == 2):
            values = module(values)
            continue
        parameters = [module.weight, module.bias]
        while len(modules) >= 2 and _is_elu(modules[0]) and _is_linear(modules[1]):
            parameters += [modules[1].weight, modules[1].bias]
            del modules[:2]
        values = _EluLayers.apply(values, *parameters)
    return values
