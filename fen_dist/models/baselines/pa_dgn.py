"""The physics-aware difference graph network of Seo, Meng and Liu (2020)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fen_dist.batch import Forecast, Inputs, Shape, Targets
from fen_dist.models.baselines.discrete import DiscreteModel
from fen_dist.models.baselines.exogenous import ExogenousInputs
from fen_dist.models.baselines.graphs import nearest_edges

NEIGHBOURS = 4
FILTERS = 16
SAMPLING_ENDS = 0.25
"""The share of training after which the model reads only its own forecasts."""

Memory = tuple[Tensor, Tensor] | None
"""The hidden states of a two-layer GRU; None at the first frame."""


@dataclass(frozen=True, eq=False)
class Graph:
    """Its nodes' and edges' features are rows: (node, channel) and (edge, channel)."""

    receivers: Tensor
    senders: Tensor
    offsets: Tensor
    nodes: int

    def received(self, edges: Tensor) -> Tensor:
        return edges.new_zeros(self.nodes, edges.shape[1]).index_add_(0, self.receivers, edges)


class PADGN(DiscreteModel):
    """Learned gradients and Laplacians feed recurrent graph blocks, which give the next change."""

    default_name = "pa_dgn"

    def build(self) -> None:
        shape, s = self.shape, self.settings
        node, filters = (
            shape.features + sum(ExogenousInputs.rows(shape, s)),
            FILTERS * shape.features,
        )
        self.gradients = Differences(node, shape, s.width)
        self.laplacians = Differences(node, shape, s.width)
        sizes = [(node + filters, filters)] + [(s.width, s.width)] * (s.depth - 1)
        outputs = [s.width] * (s.depth - 1) + [shape.features]
        blocks = [RecurrentBlock(*n, s.width, out) for n, out in zip(sizes, outputs, strict=True)]
        # Like FEN, it begins as persistence.
        nn.init.zeros_(blocks[-1].node.output.weight)
        nn.init.zeros_(blocks[-1].node.output.bias)
        self.blocks = nn.ModuleList(blocks)
        self.bytes_an_edge = 160 * s.width * s.depth

    def forward(self, inputs: Inputs) -> Forecast:
        return self._unroll(inputs, None, 0.0)

    def training_forecast(self, inputs: Inputs, targets: Targets, progress: float) -> Forecast:
        """Scheduled sampling: a step starts from the truth with a chance that falls to zero."""
        return self._unroll(inputs, targets, 1 - progress / SAMPLING_ENDS)

    def _unroll(self, inputs: Inputs, targets: Targets | None, chance: float) -> Forecast:
        self.check_steps(inputs)
        exogenous, points = ExogenousInputs(inputs, self.settings), inputs.mesh.points.T
        receivers, senders = nearest_edges(inputs, NEIGHBOURS)
        graph = Graph(receivers, senders, points[senders] - points[receivers], len(points))
        memories: list[tuple[Memory, Memory]] = [(None, None)] * len(self.blocks)
        u, forecasts = inputs.frames[0], []
        for frame, t in enumerate(exogenous.frame_times()[1:], 1):
            node = torch.cat([u, exogenous.constant, exogenous.varying(t)]).T
            used = frame * len(senders) * self.bytes_an_edge
            change, memories = self.within_memory(self._step, used, node, graph, memories)
            if frame < self.context:
                u = inputs.frames[frame]
                continue
            u, step = exogenous.with_fixed(t, u + change.T), frame - self.context
            forecasts.append(u)
            if targets is not None and torch.rand(()) < chance:
                u = torch.where(targets.observed[step] & ~inputs.fixed, targets.values[step], u)
        return Forecast(torch.stack(forecasts))

    def _step(
        self, node: Tensor, graph: Graph, memories: list[tuple[Memory, Memory]]
    ) -> tuple[Tensor, list[tuple[Memory, Memory]]]:
        edge = self.gradients(node, graph)
        node = torch.cat([node, graph.received(self.laplacians(node, graph))], dim=1)
        updated = []
        for block, memory in zip(self.blocks, memories, strict=True):
            node, edge, memory = block(node, edge, graph, memory)
            updated.append(memory)
        return node, updated


class EdgeLinear(nn.Module):
    """A linear map of (edge, receiver, sender); the nodes' shares are computed once a node."""

    def __init__(self, node: int, edge: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.sizes = nn.Linear(edge + 2 * node, outputs), [edge, node, node]

    def forward(self, node: Tensor, edge: Tensor, graph: Graph) -> Tensor:
        own, receiver, sender = self.linear.weight.split(self.sizes, dim=1)
        ends = nn.functional.linear(node, receiver, self.linear.bias).index_select(
            0, graph.receivers
        )
        return torch.addmm(ends + (node @ sender.T).index_select(0, graph.senders), edge, own.T)


class Differences(nn.Module):
    """a (u_i - b u_j) on each edge, for each feature's filters; a graph network gives a and b."""

    def __init__(self, node: int, shape: Shape, width: int) -> None:
        super().__init__()
        self.features = shape.features
        self.first, self.first_output = (
            EdgeLinear(node, shape.space, width),
            nn.Linear(width, width),
        )
        self.node = nn.Sequential(
            nn.Linear(node + width, width), nn.ReLU(), nn.Linear(width, width)
        )
        self.last = EdgeLinear(width, width, width)
        self.a, self.b = (nn.Linear(width, FILTERS * shape.features) for _ in "ab")

    def forward(self, node: Tensor, graph: Graph) -> Tensor:
        edge = self.first_output(self.first(node, graph.offsets, graph).relu())
        hidden = self.node(torch.cat([node, graph.received(edge)], dim=1))
        edge = self.last(hidden, edge, graph).relu()
        u = node[:, : self.features].repeat(1, FILTERS)
        here, there = u.index_select(0, graph.receivers), u.index_select(0, graph.senders)
        # With b near one, the filters begin as true differences.
        result: Tensor = self.a(edge) * (here - (1 + self.b(edge)) * there)
        return result


class Recurrence(nn.Module):
    """One step of a two-layer GRU and a linear layer. The caller projects the first's input."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(width, 3 * width), nn.Linear(width, 3 * width)
        self.between, self.output = nn.Linear(width, 3 * width), nn.Linear(width, outputs)

    def forward(self, projected: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        first = gru(projected, self.first, memory[0] if memory else None)
        second = gru(self.between(first), self.second, memory[1] if memory else None)
        return self.output(second), (first, second)


def gru(projected: Tensor, recurrent: nn.Linear, hidden: Tensor | None) -> Tensor:
    """`nn.GRUCell`, for an input that has been through its weights already."""
    width = recurrent.in_features
    own = recurrent.bias.to(projected.dtype) if hidden is None else recurrent(hidden)
    (gates, new), (own_gates, own_new) = (x.split(2 * width, dim=-1) for x in (projected, own))
    reset, keep = (gates + own_gates).sigmoid_().chunk(2, dim=1)
    # tanh costs three times as much as sigmoid on a CPU.
    new = 2 * (2 * torch.addcmul(new, reset, own_new)).sigmoid_() - 1
    return new * (1 - keep) if hidden is None else torch.lerp(new, hidden, keep)


class RecurrentBlock(nn.Module):
    """Updates the edges from their ends, and then the nodes from their edges."""

    def __init__(self, node: int, edge: int, width: int, outputs: int) -> None:
        super().__init__()
        self.edge_input, self.edge = EdgeLinear(node, edge, 3 * width), Recurrence(width, width)
        self.node_input, self.node = nn.Linear(node + width, 3 * width), Recurrence(width, outputs)

    def forward(
        self, node: Tensor, edge: Tensor, graph: Graph, memory: tuple[Memory, Memory]
    ) -> tuple[Tensor, Tensor, tuple[Memory, Memory]]:
        edge, of_edges = self.edge(self.edge_input(node, edge, graph), memory[0])
        joined = torch.cat([node, graph.received(edge)], dim=1)
        node, of_nodes = self.node(self.node_input(joined), memory[1])
        return node, edge, (of_edges, of_nodes)
