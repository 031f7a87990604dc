"""Time the forecast command, from start to exit, beside importing torch and xarray.

python -m benchmarks.forecast run.dir=runs/results/agulhas-tfen
"""

import statistics
import subprocess
import sys
import tempfile
import time

REPEATS = 3


def seconds(arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as folder:
        commands = (
            ["-c", "import torch, xarray"],
            ["-m", "fen_dist.forecast", f"forecast.output={folder}/out.nc", *sys.argv[1:]],
        )
        times = [[seconds(command) for command in commands] for _ in range(REPEATS)]
    imports, forecast = map(statistics.median, zip(*times, strict=True))
    print(f"imports {imports:.2f} s, forecast {forecast:.2f} s: {forecast - imports:.2f} s more")


if __name__ == "__main__":
    main()
