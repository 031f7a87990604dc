"""Finite Element Networks (Lienen and Günnemann, 2022), with any combination of terms."""

import math
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from fen_dist.batch import Inputs
from fen_dist.fem.assembly import node_sum
from fen_dist.models.base import PDEModel
from fen_dist.models.cells import Cells, Site
from fen_dist.models.fast_mlp.mlp import MLP
from fen_dist.models.fen.conditioning import Conditioning
from fen_dist.models.fen.memory import HistoryEncoding, Memory, fade
from fen_dist.models.fen.terms import STATE_TERMS
from fen_dist.models.own_terms import OwnTerm
from fen_dist.models.time_inputs import Phase, TimeInterpolant
from fen_dist.solver.rate import Rate, RatePart, total


class FEN(PDEModel):
    """du_i/dt = (1 / mass_i) * sum over the cells at node i of share * (the terms' rates)."""

    block_cells: ClassVar = {"cpu": 8192, "cuda": 2**19}
    """The networks run on this many cells at a time: on a CPU, about what its cache holds."""

    def build(self) -> None:
        shape, s = self.shape, self.settings
        self.conditioning = conditioning = Conditioning(shape, s)
        self.memory = Memory(conditioning)
        self.own_terms = nn.ModuleList(OwnTerm(path, shape) for path in s.term_names if "." in path)

        terms = {name: STATE_TERMS[name] for name in s.term_names if name in STATE_TERMS}
        self.limiters = {name: term.limiter for name, term in terms.items() if term.limiter}
        sizes = {name: term.outputs(shape) for name, term in terms.items()}
        self.outputs = {name: {name: size} for name, size in sizes.items()}
        """For each network, how many outputs a feature it gives to each of its terms."""
        if s.shared_network and sizes:
            self.outputs = {"shared": sizes}
        fields = self.memory.n_fields + shape.forcing + shape.features
        rows = conditioning.timeless_rows + conditioning.rows_a_field * fields
        rows += (2 if s.period else 0) + (1 if conditioning.lead_time else 0)
        self.networks = nn.ModuleDict(
            {
                name: MLP(rows, shape.features * sum(terms.values()), s.width, s.depth)
                for name, terms in self.outputs.items()
            }
        )

    def bind(self, inputs: Inputs) -> Rate:
        count = math.ceil(inputs.mesh.n_cells / self.block_cells[inputs.state.device.type])
        blocks, memory = self._blocks(inputs, count)
        remembered = total(memory.rates.values()) if memory.rates else None
        scale = self.rate_scale(inputs)

        def finish(t: Tensor, u: Tensor, sums: Tensor) -> Tensor:
            if self.limiters:
                sums, *limited = sums.split([len(u), *[3 * len(u)] * len(self.limiters)])
                for limiter, rows in zip(self.limiters.values(), limited, strict=True):
                    sums = sums + limiter(rows)
            return scale * (sums if remembered is None else sums + memory.at(t, remembered))

        return Rate([block.part() for block in blocks], finish)

    def term_rates(self, inputs: Inputs, t: Tensor, u: Tensor) -> dict[str, Tensor]:
        (block,), memory = self._blocks(inputs, 1)
        rates = {name: block.to_nodes(x) for name, x in block.rates(block.cells(t, u)).items()}
        rates |= {name: limiter(rates[name]) for name, limiter in self.limiters.items()}
        rates |= {name: memory.at(t, modes) for name, modes in memory.rates.items()}
        return {name: self.rate_scale(inputs) * rates[name] for name in self.settings.term_names}

    def velocity(self, inputs: Inputs, t: Tensor, u: Tensor) -> Tensor | None:
        cells, outputs = self.coefficients(inputs, t, u)
        moving = [v(x, cells) for name, x in outputs.items() if (v := STATE_TERMS[name].velocity)]
        return total(moving) * inputs.rate_unit if moving else None

    def coefficients(self, inputs: Inputs, t: Tensor, u: Tensor) -> tuple[Cells, dict[str, Tensor]]:
        """The state in all cells, and the networks' outputs there for each term that reads it."""
        (block,), _ = self._blocks(inputs, 1)
        cells = block.cells(t, u)
        return cells, block.outputs(cells)

    def _blocks(self, inputs: Inputs, count: int) -> tuple[list["BoundTerms"], HistoryEncoding]:
        if not self.settings.node_statistics:
            zeros = torch.zeros_like(inputs.node_mean)
            inputs = replace(inputs, node_mean=zeros, node_std=zeros + 1)
        memory = self.memory(inputs)
        sites = (Site.of(mesh, inputs, self.settings) for mesh in inputs.mesh.blocks(count))
        return [BoundTerms(self, site, inputs, memory) for site in sites], memory


class BoundTerms:
    """A FEN's terms on a block of cells, with all that is constant over the solve worked out."""

    def __init__(self, model: FEN, site: Site, inputs: Inputs, memory: HistoryEncoding) -> None:
        s, conditioning, mesh = model.settings, model.conditioning, site.mesh
        self.model, self.site = model, site
        mlps = {name: net for name, net in model.networks.items() if isinstance(net, MLP)}
        self.to_nodes = node_sum(mesh, s.node_sum)
        timeless = conditioning.timeless(site, conditioning.timeless_fields(inputs))
        self.networks = {k: net.bind(timeless, tuned=s.tuned) for k, net in mlps.items()}
        self.recalled = conditioning.rows(site, mesh.gather(memory.fields))
        self.window = inputs.window[mesh.cells[0]]
        self.phase = Phase(inputs, float(s.period)) if s.period else None
        self.forcing = TimeInterpolant(inputs, inputs.forcing) if model.shape.forcing else None

    def cells(self, t: Tensor, u: Tensor) -> Cells:
        return Cells.of(self.site, t, u, self.forcing)

    def outputs(self, cells: Cells) -> dict[str, Tensor]:
        """Run the networks; return (feature, output, cell) for each term."""
        conditioning, rows = self.model.conditioning, []
        if self.phase:
            rows.append(self.phase(cells.time)[:, self.window])
        if conditioning.lead_time:
            rows.append((1 - 2 * fade(cells.time)).expand(1, len(self.window)))
        if len(self.recalled):
            rows.append(fade(cells.time) * self.recalled)
        if self.forcing:
            rows.append(conditioning.rows(self.site, cells.forcing))
        state = conditioning.rows(self.site, cells.values, cells.gradient)
        x = torch.cat([*rows, state]) if rows else state

        outputs: dict[str, Tensor] = {}
        for name, network in self.networks.items():
            y, sizes = network(x).unflatten(0, (len(cells.values), -1)), self.model.outputs[name]
            parts = y.split(list(sizes.values()), dim=1) if len(sizes) > 1 else [y]
            outputs.update(zip(sizes, parts, strict=True))
        return outputs

    def rates(self, cells: Cells) -> dict[str, Tensor]:
        """Each state term's rates at the vertices."""
        rates = {name: STATE_TERMS[name].rate(x, cells) for name, x in self.outputs(cells).items()}
        return rates | {str(term.path): term(cells) for term in self.model.own_terms}

    def sums(self, t: Tensor, u: Tensor) -> Tensor:
        """The terms' rates summed to the nodes; below them, the rows of terms with a limiter."""
        rates = self.rates(self.cells(t, u))
        limited = [rates.pop(name) for name in self.model.limiters]
        sums = self.to_nodes(total(rates.values())) if rates else 0 * u
        return torch.cat([sums, *map(self.to_nodes, limited)]) if limited else sums

    def part(self) -> RatePart:
        s = self.model.settings
        weights = [weight for network in self.networks.values() for weight in network.weights]
        rows = 16 * self.model.shape.features * len(self.site.mesh.cells) + len(self.recalled)
        return RatePart(
            self.sums,
            [*weights, self.recalled, *self.model.own_terms.parameters()],
            sum(network.activation_bytes for network in self.networks.values())
            + 2 * rows * len(self.window),
            replayable=s.tuned and s.node_sum == "torch" and not self.model.own_terms,
        )
