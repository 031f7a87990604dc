"""The latent FEN's weights, and how the rest of the program sees it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from fen_dist.batch import Forecast, Inputs, Targets, TrainingSummary
from fen_dist.fem.derivatives import Derivatives
from fen_dist.models.base import PDEModel
from fen_dist.models.history import Cycle, History
from fen_dist.models.latent.conditioning import Conditioning
from fen_dist.models.latent.equation import Equation
from fen_dist.models.latent.network import Network
from fen_dist.models.latent.perturbation import Perturbation
from fen_dist.models.latent.scales import Scales
from fen_dist.models.own_terms import OwnTerm
from fen_dist.solver.precision import autocast, current_precision
from fen_dist.solver.rate import Rate


class LatentFEN(PDEModel):
    """One ODE moves z = (u, h), the state and hidden fields at the nodes: see `Equation`."""

    default_name = "latent_fen"

    def build(self) -> None:
        shape, s = self.shape, self.settings
        features, blocks = shape.features, Derivatives.blocks(shape.directions)
        self.conditioning = known = Conditioning(shape, s)
        self.scales = Scales(features, drift=bool(s.drift))
        # The sparse product is fastest for a multiple of eight fields.
        self.n_hidden = hidden = s.hidden_fields or 8 * max(1, s.width // 48) + -features % 8
        fields, phases = features + hidden, 2 * len(s.periods)

        # Each stage adds to the hidden fields; all but the first read them too.
        reads = known.n_past + known.n_timeless
        self.encoder = nn.ModuleList(
            Network(
                blocks * (reads + (hidden if stage else 0)),
                known.n_local + phases,
                hidden,
                s.width,
                s.depth,
            )
            for stage in range(s.memory_stages or 0)
        )
        self.outputs = [fields, hidden, shape.directions]
        """The sources, the hidden fields' gates and the velocity."""
        reads = fields + shape.forcing + (features if s.cycle_steps else 0)
        conditions = known.n_local + blocks * known.n_timeless
        self.network = Network(blocks * reads, conditions, sum(self.outputs), s.width, s.depth)
        for weight in self.network.last.parameters():
            nn.init.zeros_(weight)

        extras = {}
        if phases:
            extras["phase"] = torch.zeros(s.width, phases)
        if s.cycle_steps:
            extras["cycle"] = torch.ones(features)
        if s.pooling:
            extras["pooling"] = torch.zeros(s.width + fields, (features + 1) * fields)
        self.extras = nn.ParameterDict({k: nn.Parameter(x) for k, x in extras.items()})
        self.own_terms = nn.ModuleList(OwnTerm(path, shape) for path in s.term_names if "." in path)

    def adapt(self, summarise: Callable[[], TrainingSummary]) -> None:
        self.scales.adapt(summarise())

    def bind(self, inputs: Inputs) -> Rate:
        return self._equation(inputs).rate()

    def forward(self, inputs: Inputs) -> Forecast:
        return self._forecast(inputs)

    def training_forecast(self, inputs: Inputs, targets: Targets, progress: float) -> Forecast:
        drawn = Perturbation.draw(inputs, self.settings, len(self.encoder) + 1, progress)
        forecast = self._forecast(drawn.shorten(inputs), drawn.kept)
        if forecast.hidden is None or not self.settings.smoothness:
            return forecast
        steps = inputs.to_device(np.diff(inputs.lead_times, prepend=0).T[:, None])
        slopes = forecast.hidden.diff(dim=0) / steps[..., inputs.window].clamp(min=1)
        bending = slopes.diff(dim=0).square().sum() * self.shape.features / self.n_hidden
        return replace(forecast, penalty=self.settings.smoothness * bending)

    def term_rates(self, inputs: Inputs, t: Tensor, u: Tensor) -> dict[str, Tensor]:
        slow, _ = self._without_cycle(inputs)
        return self._equation(slow).term_rates(t, u + (slow.state - inputs.state))

    def velocity(self, inputs: Inputs, t: Tensor, u: Tensor) -> Tensor | None:
        if "transport" not in self.settings.term_names:
            return None
        slow, _ = self._without_cycle(inputs)
        at_nodes = self._equation(slow).velocity(t, u + (slow.state - inputs.state))
        return inputs.mesh.gather(at_nodes).mean(dim=1).expand(len(u), -1, -1)

    def _forecast(self, inputs: Inputs, kept: np.ndarray | None = None) -> Forecast:
        slow, cycle = self._without_cycle(inputs)
        forecast = self.solve(self._equation(slow, kept).rate(), slow)
        if cycle is None:
            return forecast
        return replace(
            forecast, values=forecast.values + cycle.about_mean(inputs, inputs.lead_times)
        )

    def _without_cycle(self, inputs: Inputs) -> tuple[Inputs, Cycle | None]:
        """Return the inputs that the ODE sees, and the mean cycle that they lack."""
        if not self.settings.mean_cycle:
            return inputs, None
        with autocast(self.device, "fp32"):
            cycle = History(inputs).mean_cycle(self.settings.mean_cycle)
        frames = inputs.frames - cycle.about_mean(inputs, inputs.context_times)
        return replace(inputs, frames=frames), cycle

    def _equation(self, inputs: Inputs, kept: np.ndarray | None = None) -> Equation:
        precision = current_precision(self.device)
        with autocast(self.device, "fp32"):
            return Equation(self, inputs, precision, kept)
