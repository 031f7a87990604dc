"""du/dt and its gradient as CUDA graphs, captured once a solve and replayed at each evaluation.

On a small mesh a GPU runs a kernel sooner than Python can launch the next (benchmarks/speed.md).
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

from fen_dist.solver.rate import RatePart

T = TypeVar("T")

MOST_ACTIVATION_BYTES = 250e6
"""Beyond this for one evaluation, the kernels take longer than their launches."""
_ONE_THREAD = threading.RLock()
"""A capture would take in what another thread launches on its stream."""


@contextmanager
def replaying(device: torch.device) -> Iterator[None]:
    """Let the solves within, whose backward passes must lie within too, use CUDA graphs."""
    if device.type != "cuda":
        yield
        return
    # The default stream cannot capture, and autograd stays on the stream of the forward pass.
    outer, (own, _) = torch.cuda.current_stream(device), _workplace(torch.cuda.current_device())
    own.wait_stream(outer)
    try:
        with _ONE_THREAD, torch.cuda.stream(own), torch.autograd.set_multithreading_enabled(False):
            yield
    finally:
        outer.wait_stream(own)


def pays(part: RatePart, device: torch.device) -> bool:
    """Whether `part` can be replayed here, and is small enough to gain from it."""
    return (
        device.type == "cuda"
        and part.replayable
        and part.activation_bytes <= MOST_ACTIVATION_BYTES
        and torch.cuda.current_stream(device) == _workplace(torch.cuda.current_device())[0]
    )


class Replay:
    """Stands in for `part.rate`. Like `recomputed`, it keeps only the state of each evaluation."""

    def __init__(self, part: RatePart, u: Tensor) -> None:
        self.part = part  # The graphs read its tensors by their addresses.
        self.t, self.u = u.new_empty(()), torch.empty_like(u)
        state = self.u.detach().requires_grad_(torch.is_grad_enabled())
        self.forward, rate = _captured(lambda: part.rate(self.t, state))
        self.rate = rate.detach()
        if not torch.is_grad_enabled():
            return
        weights = [weight for weight in part.weights if weight.requires_grad]
        # As one tensor, the weights' gradients take one copy and one sum an evaluation.
        self.weights, self.grad_rate = _joined(weights, u), torch.empty_like(rate)

        def gradients() -> tuple[Tensor, Tensor]:
            grads = torch.autograd.grad(
                rate, [state, *weights], self.grad_rate, materialize_grads=True
            )
            return grads[0], _joined(list(grads[1:]), u)

        self.backward, self.grads = _captured(gradients)

    def __call__(self, t: Tensor, u: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            result: Tensor = _Replayed.apply(self, t, u, self.weights)
            return result
        return self.run(t, u).clone()

    def run(self, t: Tensor, u: Tensor) -> Tensor:
        """Return the rate, in a buffer that any graph's next replay may overwrite."""
        self.t.copy_(t)
        self.u.copy_(u)
        self.forward.replay()
        return self.rate


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, replay: Replay, t: Tensor, u: Tensor, weights: Tensor) -> Tensor:
        ctx.replay = replay
        ctx.save_for_backward(t, u)
        return replay.run(t, u).clone()

    @staticmethod
    def backward(ctx: Any, *grad_rate: Tensor) -> tuple[Tensor | None, ...]:
        replay = ctx.replay
        replay.run(*ctx.saved_tensors)
        replay.grad_rate.copy_(grad_rate[0])
        replay.backward.replay()
        return None, None, *(grad.clone() for grad in replay.grads)


def _joined(tensors: list[Tensor], like: Tensor) -> Tensor:
    return torch.cat([like.new_empty(0), *(tensor.flatten() for tensor in tensors)])


def _captured(function: Callable[[], T]) -> tuple[torch.cuda.CUDAGraph, T]:
    # `torch.cuda.graph` would wait for the device and empty the allocator's cache each time.
    graph, owner = torch.cuda.CUDAGraph(), _workplace(torch.cuda.current_device())[1]
    graph.capture_begin(owner.pool(), capture_error_mode="thread_local")
    try:
        result = function()
    finally:
        graph.capture_end()
    return graph, result


@cache
def _workplace(device: int) -> tuple[torch.cuda.Stream, torch.cuda.CUDAGraph]:
    """Return the stream that captures, and a graph that keeps the graphs' common memory alive."""
    stream, owner = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        # cuBLAS sets itself up for a stream in its first product, which must not be captured.
        x = torch.ones(8, 8, device=device)
        torch.addmm(x[0], x @ x, x)
    with torch.cuda.graph(owner, stream=stream, capture_error_mode="thread_local"):
        x.neg()
    return stream, owner
