"""The training loop of in-process runs, Ray Train workers and Tune trials."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from fen_dist.evaluation.scoring import score
from fen_dist.models.base import Model
from fen_dist.ranks import Ranks
from fen_dist.training.capturing import capture, restore
from fen_dist.training.events import Callback, StepEvent
from fen_dist.training.failures import TrainingDiverged, TrainingFailed, TrainingInterrupted
from fen_dist.training.recipes import PATCH_VAL_WINDOWS, patches_for, windows_an_epoch
from fen_dist.training.schedule import LONG_EVERY, curriculum_horizon, learning_rate
from fen_dist.training.selection import Record, best_record, selection_score, selection_weights
from fen_dist.training.settings import ResolvedTrainSettings
from fen_dist.training.state import EpochSums, Progress
from fen_dist.training.step import Stepper, StepResult
from fen_dist.windows.loader import LoadedWindow, Loader
from fen_dist.windows.order import epoch_order, patch_numbers, share_out
from fen_dist.windows.splits import Windows

if TYPE_CHECKING:  # A bare GPU host has no safetensors.
    from fen_dist.training.checkpoints import Checkpoints

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Training:
    """Trains `model` from the newest checkpoint, if there is one. Every rank runs it alike."""

    model: Model
    loader: Loader
    train: Windows
    val: Windows
    settings: ResolvedTrainSettings
    checkpoints: "Checkpoints"
    ranks: Ranks = field(default_factory=Ranks)
    callbacks: Sequence[Callback] = ()
    stop: threading.Event = field(default_factory=threading.Event)
    """Set on any rank, it makes all write a checkpoint and raise `TrainingInterrupted`."""
    val_patch_nodes: int | None = None
    """If not those of training: a sweep validates all its trials alike."""

    def __post_init__(self) -> None:
        s, self.variables = self.settings, self.train.level.schema.variables
        weights = np.array([s.feature_weights.get(name, 1.0) for name in self.variables])
        self.stepper = Stepper(self.model, self.loader, s, weights, self.ranks)
        self.patches = patches_for(self.model.settings, s.patch_nodes)
        size = s.patch_nodes if self.val_patch_nodes is None else self.val_patch_nodes
        self.val_patches = (
            self.patches if size == s.patch_nodes else patches_for(self.model.settings, size)
        )
        self.per_epoch = windows_an_epoch(
            s, len(self.train), s.batch_size, in_patches=bool(self.patches)
        )
        self.steps = math.ceil(self.per_epoch / s.batch_size)
        self.long = (
            Windows.find(self.train.level, "train", s.long_horizon) if s.long_horizon else None
        )
        self.best: dict[str, Tensor] = {}
        self.progress = Progress()

    def run(self) -> Progress:
        """Train to the end, and leave the model with the weights that validated best."""
        # One rank reads it: on a network disk, each could find another checkpoint to be the newest.
        newest = self.checkpoints.newest() if self.ranks.leads else None
        if checkpoint := self.ranks.from_leader(newest):
            self.best, self.progress = restore(checkpoint, self.stepper)
        try:
            for callback in self.callbacks:
                callback.on_start(self.progress)
            while self.progress.sums.steps or not self._finished():
                self._train_epoch()
                with self.stepper.average.applied():
                    record = self._validate()
                self._save()
                for callback in self.callbacks:
                    callback.on_epoch(record, self.progress)
        finally:
            for callback in self.callbacks:
                callback.on_end()
        if not self.best:
            raise self._failure("Validation forecasts diverged after every epoch")
        self.model.load_state_dict(self.best)
        return self.progress

    def _finished(self) -> bool:
        s, p = self.settings, self.progress
        if s.epochs is None:
            return self._out_of_time()
        # Epochs on a shortened horizon do not use up the patience.
        curriculum = self.train.horizon - curriculum_horizon(s, 0, self.train.horizon)
        stale = p.epoch - max(p.best_epoch, curriculum)
        return p.epoch >= s.epochs or self._out_of_time() or stale >= (s.patience or math.inf)

    def _horizon(self) -> int:
        p = self.progress
        began = sum(record["seconds"] for record in p.history)
        return curriculum_horizon(self.settings, p.epoch, self.train.horizon, began)

    def _out_of_time(self) -> bool:
        return self.progress.seconds >= (self.settings.max_time or math.inf)

    def _train_epoch(self) -> None:
        s, p = self.settings, self.progress
        now = time.process_time if s.clock == "cpu" else time.perf_counter
        saved_at, clock, waited = p.seconds, now(), 0.0

        def signals() -> list[float]:
            # Sent with the gradient, so that all ranks act on the same clock and the same request.
            nonlocal clock
            before, clock = clock, now()
            return [clock - before if self.ranks.leads else 0, waited, self.stop.is_set()]

        for batch, mine, examples in self._batches():
            if self._out_of_time():
                break
            done = (p.epoch + p.sums.steps / self.steps) / (s.epochs or math.inf)
            done = max(done, p.seconds / (s.max_time or math.inf))
            seed = np.random.SeedSequence([s.seed, p.step, self.ranks.rank])
            torch.manual_seed(int(seed.generate_state(1)[0]))
            entries = int(batch.cells.sum()) * batch.horizon * len(self.variables)
            outcome = self.stepper.gradient(examples, entries, done, signals)
            if not outcome.skipped:
                self.stepper.apply(learning_rate(s, p.step, done), p.step)
            waited = outcome.waited
            seconds, all_waited, stop = outcome.signals
            p.count(outcome.counts, len(batch), seconds, all_waited / self.ranks.size)
            if outcome.skipped:
                self._note_failure(outcome, mine)
            for callback in self.callbacks:
                callback.on_step(
                    StepEvent(p.epoch + 1, s.epochs, p.sums.steps, self.steps, p.sums.loss)
                )
            if stop or p.seconds - saved_at >= s.checkpoint_seconds:
                self._save()
                saved_at = p.seconds
            if stop:
                raise TrainingInterrupted(
                    f"Stopped in epoch {p.epoch + 1}, after step {p.sums.steps} of {self.steps}. "
                    "The same command resumes from there."
                )
        # A step's wait is sent with the next step, and the last has none.
        p.sums.waiting_seconds += float(self.ranks.sum(np.array(waited))) / self.ranks.size

    def _batches(self) -> Iterator[tuple[Windows, Windows, list[LoadedWindow]]]:
        """Each remaining global batch of the epoch, and this rank's share, read one step ahead."""
        p = self.progress
        order = epoch_order(len(self.train), self.per_epoch, self.settings.seed, p.epoch)
        epoch, size = replace(self.train[order], horizon=self._horizon()), self.settings.batch_size
        first = p.step - p.sums.steps

        def read(step: int) -> tuple[Windows, Windows, list[LoadedWindow]]:
            batch = epoch[step * size : (step + 1) * size]
            rng = np.random.default_rng([self.settings.seed, first + step])
            if self.long and (first + step + 1) % LONG_EVERY == 0:
                batch = self.long[rng.integers(len(self.long), size=len(batch))]
            if self.patches:
                batch = batch.in_patches(self.patches, patch_numbers(first + step, len(batch), rng))
            mine = batch[share_out(batch.cells, self.ranks.size)[self.ranks.rank]]
            return batch, mine, self.loader.read(mine)

        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(read, p.sums.steps)
            for step in range(p.sums.steps, self.steps):
                ready, ahead = ahead.result(), reader.submit(read, step + 1)
                yield ready

    def _note_failure(self, outcome: StepResult, mine: Windows) -> None:
        p, cause = self.progress, None
        if outcome.failure:
            window, reason = outcome.failure
            cause = f"{reason} for {mine.label(window)} (epoch {p.epoch + 1}, step {p.sums.steps})"
        cause = self.ranks.first(cause)
        # A short run may end before `max_skipped` steps, and must not end as a success.
        if p.skipped_in_a_row >= min(self.settings.max_skipped, max(2, self.steps)):
            raise self._failure(f"{cause}; that is {p.skipped_in_a_row} failed steps in a row")
        if self.ranks.leads:
            log.warning("%s. The step is skipped.", cause)

    def _failure(self, cause: str) -> TrainingDiverged:
        saved = self.checkpoints.newest()
        epoch = saved.progress.epoch if saved else None
        return TrainingDiverged(
            f"{cause}.\nThe learned dynamics have become stiff or unstable. Lower train.lr (now "
            f"{self.settings.lr:g}), raise solver.rtol (now {self.model.solver.rtol:g}), or look "
            f"for sliver cells with fen_dist.describe.{self.model.settings.inflow_advice}\n"
            + (
                f"The last checkpoint, with {epoch} finished epoch(s), is intact."
                if saved
                else "No checkpoint had been written yet."
            )
        )

    def _validate(self) -> dict[str, Any]:
        s, p = self.settings, self.progress
        self.model.eval()
        windows = self.val.spaced(s.val_windows)
        if self.val_patches:
            windows = self.val.patch_sample(self.val_patches, s.val_windows or PATCH_VAL_WINDOWS)
        val = score({"model": self.model}, windows, self.loader, self.ranks)["model"]
        summary = val.errors.summary(self.variables)
        record: Record = {
            "epoch": p.epoch + 1,
            "horizon": self._horizon(),
            **p.sums.summary(),
            "val_mae": val.errors.mae,
            "val_mae_by_feature": summary["mae_by_feature"],
            "val_nfe": val.nfe,
            "val_diverged": val.diverged,
        }
        if s.loss == "mse":
            record["val_rmse_by_feature"] = summary["rmse_by_feature"]
        weights = selection_weights(s, self.loader.scaling, self.variables)
        record["val_loss"] = selection_score(record, weights)
        p.epoch, p.sums = p.epoch + 1, EpochSums()
        p.history.append(record)
        if best_record(p.history) is record and val.diverged < val.windows:
            p.best_epoch = p.epoch
            self.best = {k: x.detach().clone() for k, x in self.model.state_dict().items()}
        return record

    def _save(self) -> None:
        if not self.ranks.leads:
            return
        try:
            self.checkpoints.save(capture(self.stepper, self.best, self.progress))
        except (ConnectionError, TimeoutError):
            raise  # A restart may cure these.
        except OSError as error:
            raise TrainingFailed(
                f"A checkpoint could not be written: {error}.\nEarlier ones are intact. Once that "
                "is put right, the same command resumes the run."
            ) from None
