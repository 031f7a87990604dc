"""Run every GPU test and benchmark, with only torch, torchdiffeq, NumPy and SciPy.

python -m tests.gpu        on the GPU
python -m tests.gpu cpu    the tests that can do without one
"""

import subprocess
import sys
import time
import traceback

import torch

from tests.gpu.checks import CHECKS, ON_ANY_DEVICE

BENCHMARKS = [["benchmarks.throughput"], ["benchmarks.step", "--device", "cuda"]]


def main(device="cuda"):
    if device == "cuda" and not torch.cuda.is_available():
        return f"torch {torch.__version__} sees no GPU."
    failed, began = [], time.monotonic()
    for name, check in (CHECKS if device == "cuda" else ON_ANY_DEVICE).items():
        print(f"[{time.monotonic() - began:.0f} s] {name}", flush=True)
        try:
            check(device)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    for arguments in BENCHMARKS if device == "cuda" else []:
        if subprocess.call([sys.executable, "-m", *arguments]):
            failed.append(arguments[0])
    print(f"It took {time.monotonic() - began:.0f} s.")
    return f"Failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
