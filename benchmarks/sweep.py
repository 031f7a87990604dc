"""What a one-worker trial costs beyond its training: `python -m benchmarks.sweep [key=value ...]`.

It runs the real command on the demo, one short trial at a time, with W&B offline. A trial's
overhead is the time from the end of the trial before it to its own end, less its training seconds.
So it includes validation, checkpoints, the W&B run with its picture, and all of Ray Tune.
"""

import csv
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

SHORT_TRIALS = (
    *("demo", "tune.trials=8", "tune.concurrent=1", "tune.scheduler=none"),
    *("train.epochs=1", "train.windows_per_epoch=4", "train.val_windows=1"),
)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        arguments = [*SHORT_TRIALS, *sys.argv[1:], f"run.dir={folder}"]
        subprocess.run([sys.executable, "-m", "fen_dist.prepare", *arguments], check=True)
        began = time.time()
        subprocess.run([sys.executable, "-m", "fen_dist.tune", *arguments], check=True)
        ended = time.time()
        with Path(folder, "trials.csv").open() as file:
            training = {int(row["trial"]): float(row["seconds"]) for row in csv.DictReader(file)}
        # A trial's record is last written when the trial ends.
        ends = [path.stat().st_mtime for path in sorted(Path(folder).glob("trials/*/trial.json"))]

    first, *others = (b - a - training[n] for n, (a, b) in enumerate(pairwise([began, *ends])))
    print(f"\nThe first trial, with starting Python and Ray: {first:.1f} s")
    print(f"Each later trial: median {statistics.median(others):.2f} s, most {max(others):.2f} s")
    print(f"Stopping Ray, testing the winner and the report: {ended - ends[-1]:.1f} s")


if __name__ == "__main__":
    main()
