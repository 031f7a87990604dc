"""The latent FEN's ODE for one batch. With D the recovered derivatives, and z = (u, h):

    s, g, v = network(D z, conditioning)
    dz/dt   = limit(s - v . grad z) - (0, sigmoid(g) h) + own terms,   held within bounds

The networks see z shaped (node, field), in units of order one. The solver sees the same fields
shaped (field, node), with u standardised as for every model.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from fen_dist.batch import Inputs
from fen_dist.fem.assembly import node_sum
from fen_dist.fem.derivatives import Derivatives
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
        self.derivatives = Derivatives.on(inputs.meshes, s.resolution)
        history = History(inputs)
        self.phases = [Phase(inputs, period) for period in s.periods]
        self.forcing = TimeInterpolant(inputs, inputs.forcing) if model.shape.forcing else None
        self.cycle = history.last_cycle(s.cycle_steps) if s.cycle_steps else None
        self.kept: list[Tensor | None] = [None] * (len(model.encoder) + 1)
        if kept is not None:
            self.kept = [self._per_node(x) for x in inputs.to_device(kept, self.dtype)]

        level = history.trailing_mean() if s.drift else torch.zeros_like(inputs.state)
        floor, ceiling = scales.bounds(inputs, level)
        self.floor, self.ceiling = (
            self._rows(floor, -HIDDEN_BOUND),
            self._rows(ceiling, HIDDEN_BOUND),
        )
        self.level, self.unit = self._rows(level, 0), self._rows(scales.unit, 1)
        self.free = self._rows((~inputs.fixed).to(level.dtype), 1)
        self.gain = self._rows((scales.change / scales.unit).clamp(max=0.5), HIDDEN_GAIN).T
        if "source" not in s.term_names:
            self.gain[:, : len(level)] = 0

        past = known.past(history, (inputs.state - level) / scales.unit, scales.change)
        timeless = self.derivatives(known.timeless(inputs))
        local = known.local(history, self.derivatives.grading)
        self.start = torch.cat([inputs.state, self._encode(past, timeless, local).T])
        self.shift = model.network.condition(torch.cat([local, timeless], dim=1))

        if s.pooling:
            members = inputs.window == torch.arange(len(inputs.sizes), device=model.device)[:, None]
            self.means = torch.nn.functional.normalize(members * inputs.mesh.mass, p=1, dim=1)
        if model.own_terms:
            self.site = Site.of(inputs.mesh, inputs, s)
            self.to_nodes = node_sum(inputs.mesh, s.node_sum)

    def rate(self) -> Rate:
        model, s = self.model, self.model.settings
        weights = [
            self.shift,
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
        found, unbounded = self._coefficients(t, state), self._unbounded(t, state)
        share = _ratio(_limited(found.source + found.transport), found.source + found.transport)
        rates = {
            name: (share * getattr(found, name)).T * self.unit for name in ("source", "transport")
        }
        rates |= self._own_rates(t, state)
        share = _ratio(self._bounded(t, state, unbounded), unbounded)
        return {name: (share * rates[name])[: len(u)] for name in self.model.settings.term_names}

    def velocity(self, t: Tensor, u: Tensor) -> Tensor:
        """Return (space, node), in scaled lengths a typical frame step."""
        return (self._coefficients(t, self._with_hidden(u)).velocity * self.derivatives.length).T

    def _encode(self, past: Tensor, timeless: Tensor, local: Tensor) -> Tensor:
        """Return the hidden fields' start (node, hidden field)."""
        phases = [self._per_node(phase(past.new_zeros(())).T) for phase in self.phases]
        local = torch.cat([local, *(x.expand(len(past), -1) for x in phases)], dim=1)
        known = [self.derivatives(past), timeless]
        hidden = past.new_zeros(len(past), self.model.n_hidden)
        for stage, network in enumerate(self.model.encoder):
            x = torch.cat([*known, self.derivatives(hidden)] if stage else known, dim=1)
            shift = network.get_submodule("condition")(local)
            hidden = hidden + network(x, shift, self.kept[stage], self.dtype)
        return START_BOUND * torch.tanh(hidden / START_BOUND)

    def _coefficients(self, t: Tensor, state: Tensor) -> Coefficients:
        model, extras, features = self.model, self.model.extras, self.model.shape.features
        z = ((state - self.level) / self.unit).T.contiguous()
        given = [self.forcing(t).T] if self.forcing else []
        shift, added = self.shift, []
        if self.cycle:
            given.append((self.cycle.slope(t) / model.scales.change).T)
            added.append(pad(extras["cycle"] * given[-1], (0, model.n_hidden)))
        if self.phases:
            angles = torch.cat([phase(t) for phase in self.phases]).T
            shift = shift + self._per_node(linear(angles, extras["phase"]))
        if model.settings.pooling:
            moments = (pad(z[:, :features], (1, 0), value=1)[..., None] * z[:, None]).flatten(1)
            pooled = self._per_node(linear(self.means @ moments, extras["pooling"]))
            moved, growth = pooled.split([shift.shape[1], z.shape[1]], dim=1)
            shift = shift + moved
            added.append(growth * z)

        x = self.derivatives(torch.cat([z, *given], dim=1) if given else z)
        outputs = model.network(x, shift, self.kept[-1], self.dtype)
        source, gates, velocity = outputs.split(model.outputs, dim=1)
        velocity = velocity * (VELOCITY_GAIN if "transport" in model.settings.term_names else 0)
        gradient = x.unflatten(1, (Derivatives.blocks(model.shape.space), -1))[
            :, 1:-2, : len(state)
        ]
        return Coefficients(
            source=self.gain * total([source, *added]),
            transport=(-velocity[..., None] * gradient).sum(dim=1),
            decay=pad(torch.sigmoid(gates - GATE_OFFSET), (features, 0)) * z,
            velocity=velocity,
        )

    def _own_rates(self, t: Tensor, state: Tensor) -> dict[str, Tensor]:
        if not self.model.own_terms:
            return {}
        cells = Cells.of(self.site, t, state[: self.model.shape.features], self.forcing)
        rates = {str(term.path): self.to_nodes(term(cells)) for term in self.model.own_terms}
        return {path: self._rows(self.inputs.rate_unit * x, 0) for path, x in rates.items()}

    def _unbounded(self, t: Tensor, state: Tensor) -> Tensor:
        found = self._coefficients(t, state)
        learned = (_limited(found.source + found.transport) - found.decay).T * self.unit
        return total([learned, *self._own_rates(t, state).values()])

    def _bounded(self, t: Tensor, state: Tensor, rate: Tensor) -> Tensor:
        """A field nears its bound no faster than exponentially, and so never passes it."""
        return self.free * rate.clamp(self.floor - state, self.ceiling - state)

    def _with_hidden(self, u: Tensor) -> Tensor:
        return torch.cat([u, self.start[len(u) :]])

    def _rows(self, of_features: Tensor, of_hidden: float) -> Tensor:
        """Extend (feature, ...) by a row for each hidden field."""
        return pad(of_features, (0, 0, 0, self.model.n_hidden), value=of_hidden)

    def _per_node(self, x: Tensor) -> Tensor:
        """(window, column) in; what broadcasts to (node, column) out."""
        return x if len(x) == 1 else x.index_select(0, self.inputs.window)


def _limited(rate: Tensor) -> Tensor:
    return FASTEST * torch.tanh(rate / FASTEST)


def _ratio(part: Tensor, whole: Tensor) -> Tensor:
    return torch.where(whole == 0, 1, part / whole)
