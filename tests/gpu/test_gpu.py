import subprocess
import sys

import pytest
import torch

from tests.gpu.checks import CHECKS

BARE_HOST = """
import re, runpy, sys
from importlib.metadata import packages_distributions, requires, PackageNotFoundError

plain = lambda name: re.sub(r"[-_.]+", "-", re.match(r"[\\w.-]+", name)[0]).lower()
allowed, wanted = {"fen-dist"}, ["torch", "torchdiffeq", "numpy", "scipy"]
for name in wanted:
    if name not in allowed:
        allowed.add(name)
        try:
            wanted += [plain(x) for x in requires(name) or [] if "extra ==" not in x]
        except PackageNotFoundError:
            pass
for module, owners in packages_distributions().items():
    if not allowed & set(map(plain, owners)) and module not in ("tests", "benchmarks"):
        sys.modules.setdefault(module, None)
assert sys.modules["safetensors"] is sys.modules["pytest"] is None
sys.argv[1:] = ["cpu"]
runpy.run_module("tests.gpu", run_name="__main__")
"""


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", CHECKS)
def test_a_gpu(name):
    CHECKS[name]("cuda")


@pytest.mark.slow
def test_the_checks_need_only_torch_torchdiffeq_numpy_and_scipy():
    assert subprocess.call([sys.executable, "-c", BARE_HOST]) == 0
