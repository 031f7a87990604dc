"""Where the package's log messages go."""

import logging


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # `print` looks up sys.stdout each time, so lines appear above a live progress bar.
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage().rstrip(), flush=True)


def print_log_messages() -> None:
    """Print this package's notices as plain lines, once each."""
    for package in ("fen_dist", "data_prep"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.handlers, logger.propagate = [_Printer()], False
