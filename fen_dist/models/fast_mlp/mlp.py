"""The perceptron of the continuous models, which runs on every cell at every evaluation."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from fen_dist.models.fast_mlp.sigmoid_layers import sigmoid_layers
from fen_dist.solver.precision import DTYPES, autocast, current_precision

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "silu": nn.functional.silu,
}


class MLP(nn.Module):
    """Maps (input, cell) to (output, cell) through `depth` hidden layers; at first, to `zero`."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int,
        depth: int,
        activation: str = "tanh",
        *,
        zero: bool = True,
    ) -> None:
        super().__init__()
        sizes = [inputs, *[width] * depth, outputs]
        layers = [nn.Linear(*pair) for pair in pairwise(sizes)]
        if zero:
            nn.init.zeros_(layers[-1].weight)
            nn.init.zeros_(layers[-1].bias)
        self.layers = nn.ModuleList(layers)
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        """The plain formula. Inside a solve, use `bind`."""
        x = x.T
        for layer in self.layers[:-1]:
            x = ACTIVATIONS[self.activation](layer(x))
        result: Tensor = self.layers[-1](x).T
        return result

    def bind(self, static: Tensor, *, tuned: bool = True) -> "PlainMLP | TunedMLP":
        """Fix the first inputs, `static` (row, cell), for the length of one solve."""
        return TunedMLP(self, static) if tuned else PlainMLP(self, static)


class PlainMLP:
    """An MLP's plain formula, behind the interface of `TunedMLP`."""

    def __init__(self, mlp: MLP, static: Tensor) -> None:
        self.mlp, self.static, self.weights = mlp, static, list(mlp.parameters())
        self.precision = current_precision(static.device)
        self.activation_bytes = 4 * static.shape[1] * sum(len(bias) for bias in self.weights[1::2])

    def __call__(self, x: Tensor) -> Tensor:
        with autocast(x.device, self.precision):
            y: Tensor = self.mlp(torch.cat([self.static, x]))
        return y.to(x.dtype)


class TunedMLP:
    """An MLP, tuned for many calls with the same static inputs (see benchmarks/speed.md).

    - The static inputs go through the first layer at every call. Their stored product would be as
      large as a hidden layer, and reading it and summing its gradient costs more than it saves.
    - On a CPU each thread gets its own lane of cells, as one item of a batched product. At width
      96 that is twice as fast as letting two threads share one product.
    - On a CPU in fp32, tanh(z) = 2 sigmoid(2z) - 1 is folded into the weights, because tanh costs
      3.4 times as much as sigmoid there.
    - Under autocast the hidden layers run in low precision. The first and last are small, and stay
      in fp32 so that positions, values and rates keep their digits.
    """

    def __init__(self, mlp: MLP, static: Tensor) -> None:
        device, self.n_cells = static.device, static.shape[1]
        precision = current_precision(device)
        self.hidden_dtype = static.dtype if precision == "fp32" else DTYPES[precision]
        on_cpu = device.type == "cpu"
        self.lanes = max(1, min(torch.get_num_threads(), self.n_cells // 64)) if on_cpu else 1
        self.padding = -self.n_cells % self.lanes
        self.activation = ACTIVATIONS[mlp.activation]

        layers = [(x.get_parameter("weight"), x.get_parameter("bias")) for x in mlp.layers]
        folded: Sequence[tuple[Tensor, Tensor]] = layers
        if on_cpu and precision == "fp32" and mlp.activation == "tanh":
            self.activation = torch.sigmoid
            folded = _fold_tanh(layers)

        self.static = static
        self.layers = [(self._for_lanes(b[None]), self._for_lanes(w.T)) for w, b in folded]

    @property
    def weights(self) -> list[Tensor]:
        return [tensor for layer in self.layers for tensor in layer]

    @property
    def activation_bytes(self) -> int:
        copies = 2 if self.activation is nn.functional.silu else 1
        units = sum(weight.shape[1] for _, weight in self.layers[1:])
        inputs, last = (self.layers[i][1].shape[1] for i in (0, -1))
        # The inputs stay in full precision, and the last layer reads such a copy of its own.
        exact = inputs + (0 if self.hidden_dtype == self.static.dtype else last)
        low = copies * units * self.hidden_dtype.itemsize
        return self.n_cells * (low + exact * self.static.dtype.itemsize)

    def __call__(self, x: Tensor) -> Tensor:
        """Map the remaining inputs (row, cell) to the outputs (row, cell)."""
        in_place = self.activation is torch.sigmoid and not torch.compiler.is_compiling()
        x = self._in_lanes(torch.cat([self.static, x]))
        y = sigmoid_layers(x, self.weights) if in_place else self._layers(x)
        y = y.transpose(0, 1).flatten(1)
        return y[:, : self.n_cells] if self.padding else y

    def _layers(self, x: Tensor) -> Tensor:
        (first_bias, first), *hidden, (bias, last) = self.layers
        low = self.hidden_dtype
        h = self.activation(torch.baddbmm(first_bias, x, first).to(low))
        for b, w in hidden:
            # Casting at every call lets the weights' gradients add up in fp32.
            h = self.activation(torch.baddbmm(b.to(low), h, w.to(low)))
        return torch.baddbmm(bias.mT, last.mT, h.to(x.dtype).mT)

    def _in_lanes(self, x: Tensor) -> Tensor:
        """(row, cell) to (lane, cell in the lane, row)."""
        if self.padding:
            x = nn.functional.pad(x, (0, self.padding))
        return x.view(len(x), self.lanes, x.shape[1] // self.lanes).permute(1, 2, 0)

    def _for_lanes(self, matrix: Tensor) -> Tensor:
        return matrix.contiguous().expand(self.lanes, -1, -1)


def _fold_tanh(layers: Sequence[tuple[Tensor, Tensor]]) -> list[tuple[Tensor, Tensor]]:
    """Return the weights and biases of the sigmoid network that equals this tanh network."""
    (weight, bias), *others = layers
    folded = [(weight, bias), *((2 * w, b - w.sum(dim=1)) for w, b in others)]
    return [*((2 * w, 2 * b) for w, b in folded[:-1]), folded[-1]]
