"""Which failures a restart may cure. Ray Train by itself would count a bug like a lost node."""

import traceback
from dataclasses import dataclass

from data_prep.io.errors import UserError
from data_prep.io.outages import is_outage
from fen_dist.ranks import PeerLost
from fen_dist.training.checkpoints import Checkpoints
from fen_dist.training.failures import TrainingFailed

MOST_FRUITLESS_RESTARTS = 5


class FinalError(Exception):
    """Its argument is an error that would only happen again."""


def marked_if_final(error: Exception, rank: int) -> Exception:
    if isinstance(error, PeerLost) or is_outage(error):
        return ConnectionError(str(error))
    if isinstance(error, UserError | TrainingFailed):
        return FinalError(error)
    text = error if isinstance(error, OSError) else traceback.format_exc().rstrip()
    return FinalError(TrainingFailed(f"Worker {rank}: {text}"))


@dataclass
class Restarts:
    checkpoints: Checkpoints
    count: int = 0
    """Since the checkpoint `reached`. A run that gets on may lose any number of workers."""
    reached: int = 0

    def allow(self, failure: Exception) -> None:
        """Raise unless the run is to restart after this failure of Ray Train."""
        errors = list(getattr(failure, "worker_failures", {}).values()) or [failure]
        for error in errors:
            if isinstance(error, FinalError):
                raise error.args[0] from None
        reached = self.checkpoints.count()
        self.count, self.reached = self.count + 1 if reached == self.reached else 1, reached
        if self.count > MOST_FRUITLESS_RESTARTS:
            # Ranks that lost a peer know less about the cause than Ray does.
            reason = str(min(errors, key=lambda x: isinstance(x, ConnectionError)))
            raise TrainingFailed(
                f"Workers were lost {self.count} times with no checkpoint in between. If they ran "
                "out of memory, lower train.micro_batch_cells or solver.memory_gb; if nodes are "
                "pre-empted, lower train.checkpoint_seconds. The same command resumes the run.\n"
                f"The last loss: {' '.join(reason.split())}"
            )
