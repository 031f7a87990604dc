"""Which failures Ray Train retries. By itself it would count a bug like a lost node."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray.train import UserCallback

from data_prep.io.errors import UserError
from fen_dist.ranks import PeerLost
from fen_dist.training.checkpoints import Checkpoints
from fen_dist.training.failures import TrainingFailed, TrainingInterrupted

MOST_FRUITLESS_RESTARTS = 5


class FinalError(Exception):
    """Its argument is an error that would only happen again."""


@contextmanager
def sorting_errors(rank: int) -> Iterator[None]:
    """In a worker: let the errors that a restart may cure pass, and mark all others as final."""
    try:
        yield
    except (PeerLost, ConnectionError, TimeoutError):
        raise
    except (UserError, TrainingFailed, TrainingInterrupted) as error:
        raise FinalError(error) from None
    except OSError as error:
        raise FinalError(TrainingFailed(f"Worker {rank}: {error}")) from None
    except Exception:
        raise FinalError(
            TrainingFailed(f"Worker {rank}: {traceback.format_exc().rstrip()}")
        ) from None


@dataclass
class Retries(UserCallback):
    """Runs in Ray Train's controller, which ends the run when a callback raises."""

    checkpoints: Checkpoints
    mailbox: Any
    restarts: int = 0
    """Since the checkpoint `reached`. A run that gets on may lose any number of workers."""
    reached: int = 0

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        for error in worker_exceptions.values():
            if isinstance(error, FinalError):
                raise error
        # Ranks that lost a peer know less about the cause than Ray does.
        rank, error = min(worker_exceptions.items(), key=lambda x: isinstance(x[1], PeerLost))
        reason = " ".join(str(getattr(error, "health_check_failure", error)).split())
        reached = self.checkpoints.count()
        self.restarts = self.restarts + 1 if reached == self.reached else 1
        self.reached = reached
        if self.restarts > MOST_FRUITLESS_RESTARTS:
            raise FinalError(
                TrainingFailed(
                    f"Workers were lost {self.restarts} times with no checkpoint in between. If "
                    "they ran out of memory, lower train.micro_batch_cells or solver.memory_gb; if "
                    "nodes are pre-empted, lower train.checkpoint_seconds. The same command "
                    f"resumes the run.\nThe last loss, at worker {rank}: {reason}"
                )
            )
        ray.get(self.mailbox.post.remote([("lost", ())]))
