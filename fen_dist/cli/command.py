"""What all commands share: `--help`, plain messages and the exit status."""

import atexit
import gc
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from data_prep.io.errors import UserError
from fen_dist.cli.help import help_text
from fen_dist.reporting.console import printing_the_log
from fen_dist.training.failures import TrainingFailed, TrainingInterrupted


def run_command(
    name: str,
    description: str,
    sections: Sequence[str],
    action: Callable[[Sequence[str]], object],
    arguments: Sequence[str] | None,
) -> int:
    """Return 0 on success, 2 for a user's mistake, 1 for a failed run and 130 for a stopped one."""
    if arguments is None:
        arguments = sys.argv[1:]
        # The process is ours. Going through torch's objects for cycles, while they are imported
        # and again at the exit, would take up to two seconds. No tensor of ours is in a cycle.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if {"-h", "--help"} & set(arguments):
        with suppress(BrokenPipeError):  # As in `--help | head`.
            print(help_text(name, description, sections), flush=True)
        return 0
    try:
        with printing_the_log():
            action(arguments)
    except UserError as error:
        return _report(f"Error: {error}", 2)
    except (TrainingFailed, OSError) as error:
        return _report(f"Failed: {error}", 1)
    except (TrainingInterrupted, KeyboardInterrupt) as error:
        return _report(str(error) or "Stopped.", 130)
    return 0


def _report(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status
