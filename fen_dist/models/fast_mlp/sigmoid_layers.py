"""A sigmoid network on the CPU that works in place, with its backward pass written out.

Autograd would allocate three new tensors a layer. Here the hidden layers live in reused buffers.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fen_dist.models.fast_mlp import buffers


def sigmoid_layers(x: Tensor, weights: list[Tensor]) -> Tensor:
    """Map (lane, cell, input) to (lane, output, cell). `weights` are bias, matrix, bias, ..."""
    if torch.is_grad_enabled():
        result: Tensor = _SigmoidLayers.apply(x, *weights)
        return result
    return _forward(x, weights, _hidden(x, weights, 2))


def _hidden(x: Tensor, weights: Any, count: int) -> tuple[Tensor, ...]:
    return buffers.empty((count, *x.shape[:2], weights[1].shape[2]), x.dtype).unbind()


def _forward(h: Tensor, weights: Any, hidden: tuple[Tensor, ...]) -> Tensor:
    for layer in range(len(weights) // 2 - 1):
        bias, matrix = weights[2 * layer : 2 * layer + 2]
        h = torch.baddbmm(bias, h, matrix, out=hidden[layer % len(hidden)]).sigmoid_()
    return torch.baddbmm(weights[-2].mT, weights[-1].mT, h.mT)


class _SigmoidLayers(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *weights: Tensor) -> Tensor:
        hidden = _hidden(x, weights, len(weights) // 2 - 1)
        y = _forward(x, weights, hidden)
        ctx.save_for_backward(x, *hidden, *weights[1::2])
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor, ...]:
        saved = ctx.saved_tensors
        inputs, matrices = saved[: len(saved) // 2], saved[len(saved) // 2 :]
        scratch = [buffers.empty(inputs[1].shape, grad_y.dtype) for _ in range(2)]
        grad, grads = grad_y.contiguous().mT, []
        for layer in range(len(inputs) - 1, 0, -1):
            h = inputs[layer]
            grads += [torch.bmm(grad.mT, h).mT, grad.sum(dim=1, keepdim=True)]
            grad = torch.bmm(grad, matrices[layer].mT, out=scratch[layer % 2])
            torch.ops.aten.sigmoid_backward.grad_input(grad, h, grad_input=grad)
        grads += [torch.bmm(inputs[0].mT, grad), grad.sum(dim=1, keepdim=True)]
        grads.append(torch.bmm(matrices[0], grad.mT).mT)
        return tuple(reversed(grads))
