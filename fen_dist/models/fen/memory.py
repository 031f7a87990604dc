"""What the context frames say about the future, worked out once a window and then fading.

Observed fields are rarely the whole state of a system; their recent past stands in for the rest.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fen_dist.batch import Inputs
from fen_dist.fem.assembly import node_sum
from fen_dist.models.cells import Site
from fen_dist.models.fast_mlp.mlp import MLP
from fen_dist.models.fen.conditioning import Conditioning
from fen_dist.models.fen.terms import GAIN, MEMORY_TERMS, flux_rate

CHANNELS = 8
"""Latent fields that the stages pass on."""
MODES = 4
"""Shapes in time, of which a memory term's rate is a mixture."""
LIFETIME = 6.0
"""In typical frame steps."""


def fade(t: Tensor) -> Tensor:
    """From one at the start frame to zero."""
    return torch.exp(t / -LIFETIME)


@dataclass(frozen=True, eq=False)
class HistoryEncoding:
    """What the memory has made of one batch's context frames."""

    fields: Tensor
    """(field, node), for the state's networks to read."""
    rates: dict[str, Tensor]
    """Each memory term's rate at the nodes: (mode, feature, node)."""
    powers: Tensor
    weights: Tensor

    def at(self, t: Tensor, rates: Tensor) -> Tensor:
        """Mix the modes of `rates` by Bernstein polynomials of the fade, which all end at zero."""
        x = fade(t)
        return (self.weights * x**self.powers * (1 - x) ** (MODES - self.powers) * rates).sum(dim=0)


class Memory(nn.Module):
    """Each stage adds a source and the divergence of a flux to latent fields; a head follows."""

    def __init__(self, conditioning: Conditioning) -> None:
        super().__init__()
        shape, s = conditioning.shape, conditioning.settings
        stages = s.memory_stages or 0
        self.conditioning = conditioning
        self.outputs = {k: x.outputs(shape) for k, x in MEMORY_TERMS.items() if k in s.term_names}
        history = s.context * shape.features
        self.n_fields = CHANNELS if stages else history if s.context > 1 else 0

        rows = conditioning.timeless_rows + conditioning.rows_a_field * history
        latent = conditioning.rows_a_field * CHANNELS
        sizes = CHANNELS * (1 + shape.space), s.width, s.depth
        self.stages = nn.ModuleList(
            MLP(rows + latent if n else rows, *sizes, "silu", zero=False) for n in range(stages)
        )
        outputs = MODES * shape.features * sum(self.outputs.values())
        rows += latent if stages else 0
        self.head = MLP(rows, outputs, s.width, s.depth, "silu") if outputs else None

    def forward(self, inputs: Inputs) -> HistoryEncoding:
        conditioning, mesh = self.conditioning, inputs.mesh
        history = conditioning.history_fields(inputs)
        modes = torch.tensor([[n, math.comb(MODES, n)] for n in range(1, MODES + 1)])
        powers, weights = modes.T[..., None, None].to(history)
        if not self.stages and self.head is None:
            return HistoryEncoding(history[: self.n_fields], {}, powers, weights)

        site = Site.of(mesh, inputs, conditioning.settings)
        to_nodes = node_sum(mesh, conditioning.settings.node_sum)
        # One pass of averaging spreads a value by about a cell. Together with the cell that a stage
        # reaches anyway, the passes make up the reach that it has on the training mesh.
        own, wanted = inputs.spacings(conditioning.settings.resolution)
        passes = ((wanted / own).square() - 1)[inputs.window]
        count = math.ceil(float(passes.max()) - 1e-3) if conditioning.settings.resolution else 0

        def smoothed(fields: Tensor) -> Tensor:
            for done in range(count):
                mean = to_nodes(mesh.gather(fields).mean(dim=1, keepdim=True))
                fields = torch.lerp(fields, mean, (passes - done).clamp(0, 1))
            return fields

        timeless = conditioning.timeless(site, smoothed(conditioning.timeless_fields(inputs)))
        known = torch.cat([timeless, conditioning.rows(site, mesh.gather(smoothed(history)))])
        rows, latent = known, history.new_zeros(())
        for stage in self.stages:
            y = stage(rows).to(rows.dtype).unflatten(0, (CHANNELS, -1))
            latent = latent + smoothed(to_nodes(y[:, :1] + flux_rate(y[:, 1:], site) / (2 * GAIN)))
            rows = torch.cat([known, conditioning.rows(site, mesh.gather(latent))])

        rates = {}
        if self.head is not None:
            y = self.head(rows).to(rows.dtype).unflatten(0, (MODES * len(inputs.state), -1))
            for name, x in zip(self.outputs, y.split(list(self.outputs.values()), 1), strict=True):
                rates[name] = smoothed(to_nodes(MEMORY_TERMS[name].rate(x, site))).unflatten(
                    0, (MODES, -1)
                )
        return HistoryEncoding(
            latent if self.stages else history[: self.n_fields], rates, powers, weights
        )
