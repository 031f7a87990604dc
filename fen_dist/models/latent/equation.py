"""The latent FEN's ODE for one batch. With D the recovered derivatives, and z = (u, h):

    s, g, v = network(D z, conditioning)
    dz/dt   = limit(s - v . grad z) - (0, sigmoid(g) h) + own terms,   held within bounds

The networks see z shaped (node, field), in units of order one. The solver sees the same fields
shaped (field, node), with u standardised as for every model. A large mesh is forecast a block of
nodes at a time, so that only the fields themselves are held for all nodes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from data_prep.records import sphere
from fen_dist.batch import Inputs
from fen_dist.fem.assembly import node_sum
from fen_dist.fem.derivatives import ALL, Derivatives, derivatives_on
from fen_dist.models.cells import Cells, Site
from fen_dist.models.history import History
from fen_dist.models.latent.scales import HIDDEN_BOUND
from fen_dist.models.time_inputs import Phase, TimeInterpolant
from fen_dist.solver.precision import DTYPES
from fen_dist.solver.rate import Rate, RatePart, total

if TYPE_CHECKING:
    from fen_dist.models.latent.model import LatentFEN

FASTEST = 2.0
"""The most that source and transport change a field in a step. Outside this limit, transport
would blow up where the velocity grows."""
HIDDEN_GAIN = 0.5
VELOCITY_GAIN = 0.5
GATE_OFFSET = 2.5
"""A new model's hidden fields fade over about 13 steps."""
START_BOUND = 4.0


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The network's verdict at one moment, each shaped (node, column)."""

    source: Tensor
    transport: Tensor
    decay: Tensor
    velocity: Tensor


@dataclass(frozen=True, eq=False)
class Limits:
    """Each shaped (field, node)."""

    level: Tensor
    """What the fields are measured from."""
    floor: Tensor
    ceiling: Tensor
    free: Tensor


class Equation:
    """Works out all that is constant over the solve, the hidden fields' start included.

    `kept` holds dropout's factors (network, window, unit).
    """

    def __init__(
        self, model: "LatentFEN", inputs: Inputs, precision: str, kept: np.ndarray | None
    ) -> None:
        s, scales, known = model.settings, model.scales, model.conditioning
        self.model, self.inputs = model, inputs
        self.dtype = inputs.state.dtype if precision == "fp32" else DTYPES[precision]
        self.derivatives = derivatives_on(inputs.meshes, s.resolution)
        history = History(inputs)
        self.phases = [Phase(inputs, period) for period in s.periods]
        self.forcing = TimeInterpolant(inputs, inputs.forcing) if model.shape.forcing else None
        self.cycle = history.last_cycle(s.cycle_steps) if s.cycle_steps else None
        self.kept: list[Tensor | None] = [None] * (len(model.encoder) + 1)
        if kept is not None:
            self.kept = [self._per_node(x) for x in inputs.to_device(kept, self.dtype)]

        level = history.trailing_mean() if s.drift else torch.zeros_like(inputs.state)
        self.limits = level, *scales.bounds(inputs, level), (~inputs.fixed).to(level.dtype)
        self.unit = self._rows(scales.unit, 1)
        self.gain = self._rows((scales.change / scales.unit).clamp(max=0.5), HIDDEN_GAIN).T
        if "source" not in s.term_names:
            self.gain[:, : len(level)] = 0

        past = known.past(history, (inputs.state - level) / scales.unit, scales.change)
        fields = known.timeless(inputs).contiguous()
        timeless = self._by_block(lambda nodes: self.derivatives(fields, nodes))
        local = known.local(history, self.derivatives.grading)
        hidden = self._encode(past.contiguous(), timeless, local)
        self.start = self._rows_by_block(
            lambda nodes: torch.cat([_at(inputs.state, nodes, 1), _at(hidden, nodes).T])
        )
        self.conditions = torch.cat([local, timeless], dim=1)
        self.whole: tuple[Limits, Tensor] | None = None
        if self.derivatives.node_blocks == (ALL,):
            self.whole = self._limits(ALL), self._shift(ALL)
        if s.pooling:
            members = inputs.window == torch.arange(len(inputs.sizes), device=model.device)[:, None]
            self.means = torch.nn.functional.normalize(members * inputs.mesh.mass, p=1, dim=1)
        if model.own_terms:
            self.site = Site.of(inputs.mesh, inputs, s)
            self.to_nodes = node_sum(inputs.mesh, s.node_sum)

    def rate(self) -> Rate:
        model, s = self.model, self.model.settings
        weights = [
            *(self.whole[1:] if self.whole else ()),
            *model.network.weights,
            *model.extras.values(),
            *model.own_terms.parameters(),
        ]
        columns = (
            model.network.first.in_features + (2 * s.depth + 1) * s.width + 12 * len(self.start)
        )
        part = RatePart(
            self._unbounded,
            weights,
            4 * columns * self.inputs.mesh.n_nodes,
            replayable=s.tuned and not model.own_terms,
        )
        return Rate([part], self._bounded, self.start)

    def term_rates(self, t: Tensor, u: Tensor) -> dict[str, Tensor]:
        """Split du/dt. The limit scales source and transport alike; so do the bounds."""
        state = self._with_hidden(u)
        coefficients, unbounded = self._coefficients(t, state), self._unbounded(t, state)

        def learned(nodes: slice) -> Tensor:
            found = coefficients(nodes)
            whole = found.source + found.transport
            share = _ratio(_limited(whole), whole) * self.unit.T
            return torch.cat([(share * x)[:, : len(u)] for x in (found.source, found.transport)], 1)

        rates = dict(zip(("source", "transport"), self._by_block(learned).T.chunk(2), strict=True))
        rates |= self._own_rates(t, state)
        share = _ratio(self._bounded(t, state, unbounded)[: len(u)], unbounded[: len(u)])
        return {name: share * rates[name][: len(u)] for name in self.model.settings.term_names}

    def velocity(self, t: Tensor, u: Tensor) -> Tensor:
        """Return (space, node), in scaled lengths a typical frame step."""
        coefficients = self._coefficients(t, self._with_hidden(u))
        velocity = self._by_block(lambda n: coefficients(n).velocity) * self.derivatives.length
        if self.inputs.mesh.on_sphere:
            points = self.inputs.mesh.points.T.double().cpu().numpy()
            directions = sphere.smooth_components(points) @ sphere.east_north(points)
            velocity = (velocity[..., None] * self.inputs.to_device(directions)).sum(dim=1)
        return velocity.T

    def _encode(self, past: Tensor, timeless: Tensor, local: Tensor) -> Tensor:
        """Return the hidden fields' start (node, hidden field)."""
        phases = [self._per_node(phase(past.new_zeros(())).T) for phase in self.phases]
        local = torch.cat([local, *(x.expand(len(past), -1) for x in phases)], dim=1)
        hidden = past.new_zeros(len(past), self.model.n_hidden)
        shared = self.derivatives(past, ALL) if self.derivatives.node_blocks == (ALL,) else None

        def refined(stage: int, before: Tensor, nodes: slice) -> Tensor:
            network = self.model.encoder[stage]
            x = [self.derivatives(past, nodes) if shared is None else shared, _at(timeless, nodes)]
            x += [self.derivatives(before, nodes)] if stage else []
            shift = network.get_submodule("condition")(_at(local, nodes))
            added: Tensor = network(torch.cat(x, dim=1), shift, self.kept[stage], self.dtype)
            return _at(before, nodes) + added

        for stage in range(len(self.model.encoder)):
            hidden = self._by_block(partial(refined, stage, hidden))
        return START_BOUND * torch.tanh(hidden / START_BOUND)

    def _coefficients(self, t: Tensor, state: Tensor) -> Callable[[slice], Coefficients]:
        """Prepare the fields at all nodes; return what gives the coefficients at some."""
        model, extras, features = self.model, self.model.extras, self.model.shape.features
        z = self._by_block(
            lambda nodes: ((_at(state, nodes, 1) - self._limits(nodes).level) / self.unit).T
        ).contiguous()
        given = [self.forcing(t).T] if self.forcing else []
        shifts, growth = [], None
        if self.cycle:
            given.append((self.cycle.slope(t) / model.scales.change).T)
        if self.phases:
            angles = torch.cat([phase(t) for phase in self.phases]).T
            shifts.append(self._per_node(linear(angles, extras["phase"])))
        if model.settings.pooling:
            moments = (pad(z[:, :features], (1, 0), value=1)[..., None] * z[:, None]).flatten(1)
            pooled = self._per_node(linear(self.means @ moments, extras["pooling"]))
            moved, growth = pooled.split([model.settings.width, z.shape[1]], dim=1)
            shifts.append(moved)
        fields = torch.cat([z, *given], dim=1) if given else z

        def at(nodes: slice) -> Coefficients:
            x, own = self.derivatives(fields, nodes), _at(z, nodes)
            shift = total([self._shift(nodes), *shifts])
            outputs = model.network(x, shift, self.kept[-1], self.dtype)
            source, gates, velocity = outputs.split(model.outputs, dim=1)
            if self.cycle:
                source = source + pad(extras["cycle"] * _at(given[-1], nodes), (0, model.n_hidden))
            if growth is not None:
                source = source + growth * own
            velocity = velocity * (VELOCITY_GAIN if "transport" in model.settings.term_names else 0)
            blocks = x.unflatten(1, (Derivatives.blocks(model.shape.directions), -1))
            return Coefficients(
                source=self.gain * source,
                transport=(-velocity[..., None] * blocks[:, 1:-2, : len(state)]).sum(dim=1),
                decay=pad(torch.sigmoid(gates - GATE_OFFSET), (features, 0)) * own,
                velocity=velocity,
            )

        return at

    def _own_rates(self, t: Tensor, state: Tensor) -> dict[str, Tensor]:
        if not self.model.own_terms:
            return {}
        cells = Cells.of(self.site, t, state[: self.model.shape.features], self.forcing)
        rates = {str(term.path): self.to_nodes(term(cells)) for term in self.model.own_terms}
        return {path: self._rows(self.inputs.rate_unit * x, 0) for path, x in rates.items()}

    def _unbounded(self, t: Tensor, state: Tensor) -> Tensor:
        coefficients = self._coefficients(t, state)

        def learned(nodes: slice) -> Tensor:
            found = coefficients(nodes)
            return (_limited(found.source + found.transport) - found.decay).T * self.unit

        return total([self._rows_by_block(learned), *self._own_rates(t, state).values()])

    def _bounded(self, t: Tensor, state: Tensor, rate: Tensor) -> Tensor:
        """A field nears its bound no faster than exponentially, and so never passes it."""

        def bounded(nodes: slice) -> Tensor:
            limits, own = self._limits(nodes), _at(state, nodes, 1)
            return limits.free * _at(rate, nodes, 1).clamp(limits.floor - own, limits.ceiling - own)

        return self._rows_by_block(bounded)

    def _limits(self, nodes: slice) -> Limits:
        if self.whole:
            return self.whole[0]
        of_hidden = zip(self.limits, (0, -HIDDEN_BOUND, HIDDEN_BOUND, 1), strict=True)
        return Limits(*(self._rows(_at(x, nodes, 1), value) for x, value in of_hidden))

    def _shift(self, nodes: slice) -> Tensor:
        """Return what the conditioning adds to the network's first layer."""
        network = self.model.network
        return self.whole[1] if self.whole else network.condition(_at(self.conditions, nodes))

    def _by_block(self, find: Callable[[slice], Tensor]) -> Tensor:
        """Join what `find` returns for each block of nodes, shaped (node, column)."""
        first, *others = self.derivatives.node_blocks
        found = find(first)
        if not others:
            return found
        result = found.new_empty(self.inputs.mesh.n_nodes, found.shape[1])
        result[first] = found
        for nodes in others:
            result[nodes] = find(nodes)
        return result

    def _rows_by_block(self, find: Callable[[slice], Tensor]) -> Tensor:
        """The same for (field, node)."""
        if self.derivatives.node_blocks == (ALL,):
            return find(ALL)
        return self._by_block(lambda nodes: find(nodes).T).T

    def _with_hidden(self, u: Tensor) -> Tensor:
        return torch.cat([u, self.start[len(u) :]])

    def _rows(self, of_features: Tensor, of_hidden: float) -> Tensor:
        """Extend (feature, ...) by a row for each hidden field."""
        return pad(of_features, (0, 0, 0, self.model.n_hidden), value=of_hidden)

    def _per_node(self, x: Tensor) -> Tensor:
        """(window, column) in; what broadcasts to (node, column) out."""
        return x if len(x) == 1 else x.index_select(0, self.inputs.window)


def _at(x: Tensor, nodes: slice, dim: int = 0) -> Tensor:
    """Slice the nodes. Taking all of them leaves nothing for the backward pass to do."""
    return x if nodes is ALL else x[:, nodes] if dim else x[nodes]


def _limited(rate: Tensor) -> Tensor:
    return FASTEST * torch.tanh(rate / FASTEST)


def _ratio(part: Tensor, whole: Tensor) -> Tensor:
    return torch.where(whole == 0, 1, part / whole)
