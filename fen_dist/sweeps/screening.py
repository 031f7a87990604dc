"""The first trials of a search whose space has a short and a full training.

Each short trial changes one setting, and the changes that helped are then tried together. With a
dozen trials that finds more than TPE, which spends them on points far from the good ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fen_dist.sweeps.space import Point, Space
from fen_dist.sweeps.trial import Loss, Trial

EPOCHS = "train.epochs"
COMBINED_TRIALS = 2
"""One is trained in full, and one for the short time."""
LEAST_GAIN = 0.003
"""A change that gains a smaller share of the loss is not worth keeping: seeds differ as much."""


@dataclass(frozen=True)
class Screening:
    own: Point
    short: Point
    """`own`, with the fewer epochs."""
    changes: list[Point]
    """Points that differ from `short` in one setting, in the order of the space."""

    @classmethod
    def of(cls, space: Space, own: Point, budget: int) -> "Screening | None":
        """Return the screening of a space of lists that holds `own` and one shorter training."""
        lists = {name: x for name, x in space.items() if isinstance(x, list) and own[name] in x}
        others = [epochs for epochs in lists.get(EPOCHS, []) if epochs != own[EPOCHS]]
        if len(lists) < len(space) or len(others) != 1 or others[0] is None:
            return None
        if own[EPOCHS] is not None and others[0] > own[EPOCHS]:
            return None
        short = own | {EPOCHS: others[0]}
        changes = [
            short | {name: value}
            for name, values in lists.items()
            for value in values
            if name != EPOCHS and value != own[name]
        ]
        room = budget - len([own, short]) - COMBINED_TRIALS
        return cls(own, short, changes[: max(1, room)])

    def is_short(self, point: Point) -> bool:
        return bool(point[EPOCHS] == self.short[EPOCHS])

    def awaits_results(self, trials: Sequence[Trial]) -> bool:
        """Whether all its short trials have begun, and some have not ended."""
        begun = [trial for trial in trials if trial.point in (self.short, *self.changes)]
        return len(begun) > len(self.changes) and any(t.status == "unfinished" for t in begun)

    def points(self, trials: Sequence[Trial], loss: Loss) -> Iterator[Point]:
        yield self.short
        yield from self.changes
        scored = [t for t in trials if t.has_model and not t.best["val_diverged"]]
        scored.sort(key=lambda trial: loss(trial.best))
        combined, in_full = self._combined(scored, loss), {EPOCHS: self.own[EPOCHS]}
        yield combined | in_full
        yield combined
        # Where few changes helped, those two have been tried. The best ones may still pay in full.
        best_changes = [trial.point for trial in scored if trial.point in self.changes]
        yield from (point | in_full for point in best_changes[:COMBINED_TRIALS])

    def _combined(self, best_first: Sequence[Trial], loss: Loss) -> Point:
        """Return `short` with each setting's best change, where that helped."""
        unchanged = [loss(t.best) for t in best_first if t.point == self.short]
        to_beat = (1 - LEAST_GAIN) * min(unchanged, default=float("inf"))
        better = [t for t in best_first if t.point in self.changes and loss(t.best) < to_beat]
        combined = dict(self.short)
        for trial in reversed(better):
            combined |= {name: x for name, x in trial.point.items() if x != self.short[name]}
        return combined
