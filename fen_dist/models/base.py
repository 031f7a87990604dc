"""The interface that training, evaluation and forecasting see."""

from collections.abc import Callable
from dataclasses import replace
from pkgutil import resolve_name

import torch
from torch import Tensor, nn

from data_prep.io.errors import require
from fen_dist.batch import Forecast, Inputs, Shape, Targets, TrainingSummary
from fen_dist.models.settings import MODELS, ModelSettings
from fen_dist.models.time_inputs import TimeInterpolant
from fen_dist.solver.integrate import for_evaluation, integrate
from fen_dist.solver.rate import Rate
from fen_dist.solver.settings import SolverSettings


class Model(nn.Module):
    """Maps `Inputs` to a `Forecast`. It keeps no mesh, and its weights depend on none.

    Args:
        shape: How many variables, space dimensions and inputs the data has.
        settings: The `model.*` settings. Their `name` must be a model of this class.
        solver: The `solver.*` settings, if not the defaults.

    Example:
        model = FEN(Shape(features=2, space=2), ModelSettings("tfen", width=32))
    """

    needs_even_steps = False
    """Whether it can only step from one frame to the next."""
    default_name = "tfen"
    """The `model.name` that it has if no settings are given."""

    def __init__(
        self,
        shape: Shape,
        settings: ModelSettings | None = None,
        solver: SolverSettings | None = None,
    ) -> None:
        super().__init__()
        self.shape = shape
        self.settings = (settings or ModelSettings(self.default_name)).resolved()
        wanted = resolve_name(MODELS[self.settings.name][0])
        require(
            isinstance(self, wanted) or not type(self).__module__.startswith("fen_dist."),
            f"model.name={self.settings.name} is a {wanted.__name__}, not a {type(self).__name__}. "
            f'Name the model, as in ModelSettings("{self.default_name}").',
        )
        self.solver = solver or SolverSettings()
        self.build()

    def build(self) -> None:
        """Create the weights."""
        raise NotImplementedError

    def adapt(self, summarise: Callable[[], TrainingSummary]) -> None:
        """Take what new weights need to know of the training split."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def context(self) -> int:
        """The number of frames that it reads, the start frame included."""
        return self.settings.context

    def forward(self, inputs: Inputs) -> Forecast:
        raise NotImplementedError

    def training_forecast(self, inputs: Inputs, targets: Targets, progress: float) -> Forecast:
        """The forecast that the loss is taken of, when the share `progress` of training is done."""
        forecast: Forecast = self(inputs)
        return forecast


class ContinuousModel(Model):
    """A neural ODE. In `eval()` mode it is solved with the tighter solver of evaluation."""

    def bind(self, inputs: Inputs) -> Rate:
        """Do all that is constant over a solve, and return du/dt for one typical frame step."""
        raise NotImplementedError

    def forward(self, inputs: Inputs) -> Forecast:
        return self.solve(self.bind(inputs), inputs)

    def solve(self, rate: Rate, inputs: Inputs) -> Forecast:
        solver = self.solver if self.training else for_evaluation(self.solver)
        if inputs.prescribed is None:
            return integrate(rate, inputs, solver, self.parameters())

        course = TimeInterpolant(inputs, inputs.prescribed)

        def prescribe(t: Tensor, state: Tensor) -> Tensor:
            u, hidden = state.tensor_split([len(inputs.fixed)])
            return torch.cat([torch.where(inputs.fixed, course(t), u), hidden])

        forecast = integrate(rate.seeing(prescribe), inputs, solver, self.parameters())
        times = inputs.to_device(inputs.lead_times.T[..., None])
        return replace(forecast, values=torch.stack(list(map(prescribe, times, forecast.values))))

    @staticmethod
    def rate_scale(inputs: Inputs) -> Tensor:
        """(feature, node): turns a network's rate into one a frame step, and zero where fixed."""
        return (~inputs.fixed).to(inputs.state.dtype) * inputs.rate_unit


class PDEModel(ContinuousModel):
    """Its du/dt is a sum of terms that can be looked at one by one."""

    def term_rates(self, inputs: Inputs, t: Tensor, u: Tensor) -> dict[str, Tensor]:
        """Each term's share of du/dt (feature, node), for one typical frame step."""
        raise NotImplementedError

    def velocity(self, inputs: Inputs, t: Tensor, u: Tensor) -> Tensor | None:
        """(feature, space, cell), in scaled lengths a typical frame step; None if no term moves."""
        raise NotImplementedError
