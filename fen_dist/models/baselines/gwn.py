"""Graph WaveNet (Wu, Pan, Long, Jiang and Zhang, 2019), without what ties it to one mesh."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from data_prep.io.errors import require
from fen_dist.batch import Forecast, Inputs
from fen_dist.models.baselines.discrete import DiscreteModel
from fen_dist.models.baselines.exogenous import ExogenousInputs
from fen_dist.models.baselines.graphs import Transition, nearest_edges

NEIGHBOURS = 8
DROPOUT = 0.3


class GraphWaveNet(DiscreteModel):
    """Forecasts `model.horizon` steps at once, and reads its own forecast to go further.

    Its head gives the change since the start frame, so like FEN it begins as persistence.
    """

    default_name = "gwn"

    def build(self) -> None:
        shape, s = self.shape, self.settings
        require(
            not shape.forcing,
            "model.name=gwn forecasts from past frames alone and cannot read forcing. Remove the "
            "fields that vary in time from data.inputs, or choose another model.",
        )
        dilations = [1 + layer % 2 for layer in range(s.depth)]
        self.receptive_field = 1 + sum(dilations)
        self.lift = nn.Linear(shape.features + sum(ExogenousInputs.rows(shape, s)), s.width)
        self.gates = nn.ModuleList(GatedConvolution(s.width, d) for d in dilations)
        # The last layer's graph step would never reach the output.
        self.graph_steps = nn.ModuleList(GraphStep(s.width) for _ in dilations[1:])
        self.skips = nn.Linear(s.depth * s.width, 8 * s.width)
        self.hidden = nn.Linear(8 * s.width, 16 * s.width)
        self.output = nn.Linear(16 * s.width, (s.horizon or 10) * shape.features)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    @property
    def context(self) -> int:
        """A shallower network than the default, as in a sweep, cannot reach all twelve frames."""
        return min(super().context, self.receptive_field)

    def forward(self, inputs: Inputs) -> Forecast:
        self.check_steps(inputs)
        exogenous, transitions = ExogenousInputs(inputs, self.settings), _transitions(inputs)
        times = exogenous.frame_times()
        frames, used = list(inputs.frames), 0
        while len(frames) < len(times):
            past = zip(frames[-self.context :], times[len(frames) - self.context :], strict=False)
            x = torch.stack(
                [torch.cat([u, exogenous.constant, exogenous.varying(t)]).T for u, t in past], 1
            )
            used += 50 * len(x) * self.receptive_field * self.lift.out_features * len(self.gates)
            changes = self.within_memory(self._changes, used, x, transitions, inputs.sizes)
            future = zip(times[len(frames) :], frames[-1] + changes, strict=False)
            frames += [exogenous.with_fixed(t, u) for t, u in future]
        return Forecast(torch.stack(frames[self.context :]))

    def _changes(self, x: Tensor, transitions: list[Transition], sizes: Sequence[int]) -> Tensor:
        """(node, context, input) to (step, feature, node)."""
        x = self.lift(nn.functional.pad(x, (0, 0, self.receptive_field - self.context, 0)))
        skips = []
        for layer, gate in enumerate(self.gates):
            gated = gate(x)
            skips.append(gated[:, -1])
            if layer < len(self.graph_steps):
                x = self.graph_steps[layer](gated, x[:, -gated.shape[1] :], transitions, sizes)
        # One product over the joined layers is the sum of each layer's skip connection.
        y: Tensor = self.output(self.hidden(self.skips(torch.cat(skips, dim=1)).relu()).relu())
        return y.T.unflatten(0, (-1, self.shape.features))


class GatedConvolution(nn.Module):
    """tanh times sigmoid of a causal convolution with two taps, on (node, time, channel)."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.signal, self.gate = nn.Linear(2 * width, width), nn.Linear(2 * width, width)
        self.dilation = dilation

    def forward(self, x: Tensor) -> Tensor:
        taps = torch.cat([x[:, : -self.dilation], x[:, self.dilation :]], dim=-1)
        return torch.tanh(self.signal(taps)) * torch.sigmoid(self.gate(taps))


class GraphStep(nn.Module):
    """One and two hops each way, dropout, the residual, and a norm over each window by itself."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Linear(5 * width, width)
        self.scale, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(
        self, x: Tensor, residual: Tensor, transitions: list[Transition], sizes: Sequence[int]
    ) -> Tensor:
        hops = [x]
        for transition in transitions:
            hops += [once := transition(x), transition(once)]
        x = nn.functional.dropout(self.mix(torch.cat(hops, dim=-1)), DROPOUT, self.training)
        windows = [
            nn.functional.batch_norm(
                window.flatten(0, 1), None, None, self.scale, self.shift, training=True
            )
            for window in (x + residual).split(list(sizes))
        ]
        return torch.cat(windows).view_as(x)


def _transitions(inputs: Inputs) -> list[Transition]:
    """The forward and backward random walks, with weights that are a Gaussian of distance."""
    mesh = inputs.mesh
    receivers, senders = nearest_edges(inputs, NEIGHBOURS)
    squared = (mesh.points[:, receivers] - mesh.points[:, senders]).square().sum(dim=0)
    window = inputs.window[receivers]
    typical = (
        squared.new_zeros(len(inputs.sizes)).index_add_(0, window, squared) / window.bincount()
    )
    itself = torch.arange(mesh.n_nodes, device=senders.device)
    weights = torch.cat([(-squared / typical[window]).exp(), squared.new_ones(mesh.n_nodes)])
    receivers, senders = torch.cat([receivers, itself]), torch.cat([senders, itself])
    return [
        Transition(receivers, senders, weights, mesh.n_nodes),
        Transition(senders, receivers, weights, mesh.n_nodes),
    ]
