"""One optimiser step: each rank accumulates its gradient alone, and then all meet once."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from fen_dist.batch import Targets
from fen_dist.models.base import Model
from fen_dist.ranks import Ranks
from fen_dist.solver.precision import autocast
from fen_dist.solver.replay import replaying
from fen_dist.solver.runge_kutta import SolverFailure
from fen_dist.training.averaging import WeightAverage
from fen_dist.training.failures import TrainingFailed
from fen_dist.training.settings import ResolvedTrainSettings
from fen_dist.training.soap import REFRESH_STEPS, Soap
from fen_dist.training.state import StepSums
from fen_dist.windows.loader import LoadedWindow, Loader
from fen_dist.windows.order import micro_batches

log = logging.getLogger(__name__)

NO_ACTIVATIONS_GB = 1e-9


@dataclass(frozen=True)
class StepResult:
    counts: StepSums
    signals: list[float]
    """The sum over ranks of what the caller sent along."""
    waited: float
    """Seconds that this rank spent in the all-reduce."""
    failure: tuple[int, str] | None
    """This rank's window that failed, and why."""

    @property
    def skipped(self) -> bool:
        return self.counts.failures > 0


class Stepper:
    """Fits `model` to the error, averaged over the global batch's observed targets."""

    def __init__(
        self,
        model: Model,
        loader: Loader,
        settings: ResolvedTrainSettings,
        feature_weights: np.ndarray,
        ranks: Ranks,
    ) -> None:
        self.model, self.loader, self.settings, self.ranks = model, loader, settings, ranks
        self.solve_cells = settings.micro_batch_cells
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        self.optimiser = (
            Soap(self.parameters, settings.lr)
            if settings.optimiser == "soap"
            else torch.optim.Adam(self.parameters, settings.lr, fused=True)
        )
        self.average = WeightAverage(self.parameters, settings.averaging)
        # Every rank unscales the same summed gradient, so all agree on the loss scale.
        self.scaler = torch.amp.GradScaler(ranks.device.type, enabled=settings.precision == "fp16")
        self.weights = torch.tensor(feature_weights[:, None], dtype=loader.dtype).to(ranks.device)

    def gradient(
        self,
        examples: Sequence[LoadedWindow],
        entries: int,
        progress: float = 0.0,
        signals: Callable[[], Sequence[float]] = tuple,
    ) -> StepResult:
        """Leave the global batch's (loss-scaled) gradient on the parameters of every rank.

        `examples` is this rank's share, and may be empty. `entries` is about the number of targets
        in the global batch, the same on all ranks: it keeps gradients within fp16's range.
        What `signals` returns just before the ranks meet is summed over them too.
        """
        self.model.train()
        sums, failure = self._accumulate_within_memory(examples, entries, progress)
        grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        extras = torch.tensor([bool(failure), *signals()], dtype=sums.dtype).to(sums.device)
        message = torch.cat([*(grad.flatten() for grad in grads), sums, extras])
        before = time.perf_counter()
        *grads, totals = self.ranks.sum_(message).split(
            [*(p.numel() for p in self.parameters), len(sums) + len(extras)]
        )
        error, observed, evaluations, rejected, failures, *summed = totals.tolist()
        waited = time.perf_counter() - before

        features = len(self.weights)
        gradient = message[: -len(totals)].mul_(features * entries / max(observed, 1))
        for parameter, grad in zip(self.parameters, grads, strict=True):
            parameter.grad = grad.view_as(parameter)
        # In fp16 an overflow is the loss scaler's business, and no sign of divergence.
        if not failures and not self.scaler.is_enabled() and not gradient.norm().isfinite():
            failures, failure = 1, (0, "The gradient was not finite") if examples else None
        counts = StepSums(error * features, observed, evaluations, rejected, failures)
        return StepResult(counts, summed, waited, failure)

    def apply(self, learning_rate: float, step: int = 0) -> None:
        """Take step number `step` (from 0), for the gradient that `gradient` left."""
        self.optimiser.param_groups[0]["lr"] = learning_rate
        self.scaler.unscale_(self.optimiser)
        if self.settings.clip:
            torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.clip, foreach=True)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        if isinstance(self.optimiser, Soap) and self.ranks.size > 1 and step % REFRESH_STEPS == 0:
            # Unlike processors round differently, and SOAP's bases would then drift apart.
            self._follow_leader()
        self.average.update(step + 1)

    @torch.no_grad()
    def _follow_leader(self) -> None:
        weights = self.ranks.sum_(parameters_to_vector(self.parameters) * self.ranks.leads)
        parts = weights.split([parameter.numel() for parameter in self.parameters])
        for parameter, own in zip(self.parameters, parts, strict=True):
            parameter.copy_(own.view_as(parameter))

    def _error(self, values: Tensor, targets: Targets) -> Tensor:
        differences = values - targets.values
        power = 2 if self.settings.loss == "mse" else 1
        errors = (
            (differences.square() if power == 2 else differences.abs())
            * targets.observed
            * (self.weights * targets.weights)
        )
        return (errors * targets.unit**power if self.settings.units == "data" else errors).sum()

    def _accumulate_within_memory(
        self, examples: Sequence[LoadedWindow], entries: int, progress: float
    ) -> tuple[Tensor, tuple[int, str] | None]:
        cells = np.array([len(example.mesh.original.cells) for example in examples])
        while True:
            solves = micro_batches(cells, self.solve_cells)
            with suppress(torch.OutOfMemoryError), replaying(self.ranks.device):
                sums, failure = self._accumulate(examples, solves, entries, progress)
                if failure and len(solves) < len(examples):
                    alone = [[window] for window in range(len(examples))]
                    sums, failure = self._accumulate(examples, alone, entries, progress)
                return sums, failure
            self._use_less_memory([cells[solve].sum() for solve in solves if len(solve) > 1])

    def _use_less_memory(self, shared_solves: list[int]) -> None:
        """Halve the solves that hold several windows; after that, keep no activations."""
        solver = self.model.solver
        if shared_solves:
            self.solve_cells = int(max(shared_solves)) // 2
            remedy = f"solves of at most {self.solve_cells:,} cells (train.micro_batch_cells)"
        elif solver.gradient == "auto" and solver.memory_gb != NO_ACTIVATIONS_GB:
            self.model.solver = replace(solver, memory_gb=NO_ACTIVATIONS_GB)
            remedy = "activations that are recomputed (solver.memory_gb)"
        else:
            raise TrainingFailed(
                "A single window does not fit in the GPU's memory. Free the GPU of other programs, "
                "set solver.gradient=recompute, or lower train.patch_nodes or train.horizon."
            )
        log.warning("The GPU ran out of memory. Training goes on with %s.", remedy)

    def _accumulate(
        self,
        examples: Sequence[LoadedWindow],
        solves: list[list[int]],
        entries: int,
        progress: float,
    ) -> tuple[Tensor, tuple[int, str] | None]:
        self.optimiser.zero_grad()
        # The scaler sets itself up in `scale`, which a rank with no window must call too.
        sums = self.scaler.scale(self.weights.new_zeros(4))
        for solve in solves:
            inputs, targets = self.loader.batch([examples[window] for window in solve])
            try:
                with autocast(self.ranks.device, self.settings.precision):
                    forecast = self.model.training_forecast(inputs, targets, progress)
                error = self._error(forecast.values, targets)
                if not error.isfinite():
                    raise SolverFailure("The forecast was not finite")
                self.scaler.scale((error + forecast.penalty) / entries).backward()
            except SolverFailure as failure:
                return sums, (solve[0], str(failure))
            sums[0] += error.detach()
            sums[1] += (targets.observed * targets.weights).sum()
            sums[2] += forecast.evaluations * len(solve)
            sums[3] += forecast.rejected_steps
        return sums, None
