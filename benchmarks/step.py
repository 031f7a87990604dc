"""Time our T-FEN beside the textbook one: same mesh, weights, windows, solver and threads.

    python -m benchmarks.step                      the whole suite
    python -m benchmarks.step speed --nodes 1000   one case; see --help

It needs only torch, torchdiffeq, NumPy and SciPy, so it runs on a bare GPU host.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, fields, replace
from functools import cache

import numpy as np
import torch
from scipy.spatial import Delaunay
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.parity import from_textbook
from benchmarks.textbook_fen import TextbookFEN
from fen_dist.batch import Shape
from fen_dist.models.fen import FEN
from fen_dist.models.latent.products import row_product
from fen_dist.models.settings import ModelSettings
from fen_dist.solver.precision import autocast
from fen_dist.solver.replay import replaying
from fen_dist.solver.settings import SolverSettings
from fen_dist.windows.arrays import inputs_from_arrays
from fen_dist.windows.order import CELLS_IN_A_SOLVE, micro_batches

FEATURES, STEPS, DEPTH, TOLERANCE = 3, 10, 4, 1e-6


@dataclass(frozen=True)
class Case:
    nodes: int = 1000
    width: int = 96
    batch: int = 1
    space: int = 2
    gradient: str = "auto"
    precision: str = "fp32"
    cells_in_a_solve: int = 0
    compile: int = 0
    device: str = "cuda" if torch.cuda.is_available() else "cpu"

    def __str__(self):
        return " ".join(changes(self))


def changes(case):
    """Return `key=value` for a case's nodes, and for whatever is not its default."""
    defaults = asdict(type(case)()) | {"nodes": None}
    return [f"{key}={value}" for key, value in asdict(case).items() if value != defaults[key]]


def jittered_grid(nodes, space):
    """A mesh with no slivers, whose stiffness would otherwise decide the number of evaluations."""
    side = round(nodes ** (1 / space))
    grid = np.indices([side] * space).reshape(space, -1).T.astype(float)
    inside = (grid > 0) & (grid < side - 1)
    points = grid + inside * np.random.default_rng(0).uniform(-0.2, 0.2, grid.shape)
    cells = Delaunay(points).simplices
    volumes = np.abs(np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]]))
    return points * 2.6 / (side - 1) - 1.3, cells[volumes > 0.1].astype(np.int64)


class Pair:
    """The two implementations of one case."""

    def __init__(self, case):
        torch.manual_seed(0)
        self.case, self.device = case, torch.device(case.device)
        points, cells = jittered_grid(case.nodes, case.space)
        nodes, self.n_cells = torch.tensor(points, dtype=torch.float32), len(cells)
        self.textbook = TextbookFEN(nodes, torch.tensor(cells), FEATURES, width=case.width)
        # Velocities shrink with the cells, so that every size takes about as many evaluations.
        spacing = min(1.0, (1000 / case.nodes) ** (1 / case.space))
        for net, std in (
            (self.textbook.free_form, 6e-2),
            (self.textbook.transport, 1.5e-2 * spacing),
        ):
            torch.nn.init.normal_(net[-1].weight, std=std)
            torch.nn.init.zeros_(net[-1].bias)

        shape = Shape(FEATURES, case.space)
        solver = SolverSettings(
            "dopri5",
            TOLERANCE,
            TOLERANCE,
            gradient=case.gradient,
            compile=bool(case.compile),
            memory_gb=30.0 if case.device == "cuda" else None,
        )
        self.ours = FEN(shape, ModelSettings("tfen", width=case.width, depth=DEPTH), solver)
        weights = self.textbook.state_dict()
        self.ours.load_state_dict(from_textbook(weights, shape, position=True, periodic=False))
        self.ours.to(self.device)
        self.textbook.to(self.device)

        u0 = torch.sin(nodes @ torch.randn(case.batch, case.space, FEATURES))
        t = torch.arange(STEPS + 1.0).expand(case.batch, -1)
        budget = case.cells_in_a_solve or CELLS_IN_A_SOLVE[case.device]
        self.solves = [
            inputs_from_arrays(
                nodes.numpy(), u0[group].numpy(), t[group].numpy(), cells=cells, device=self.device
            )
            for group in micro_batches(np.full(case.batch, len(cells)), budget)
        ]
        self.t, self.u0 = t.to(self.device), u0.to(self.device)

    def run_ours(self, train):
        """Return the forecast (window, step, node, feature), and the evaluations of all windows."""
        self.ours.zero_grad()
        values, evaluations = [], 0
        for inputs in self.solves:
            with replaying(self.device):
                with torch.set_grad_enabled(train), autocast(self.device, self.case.precision):
                    forecast = self.ours(inputs)
                if train:
                    forecast.values.abs().mean().backward()
            values += forecast.values.detach().mT.split(inputs.sizes, dim=1)
            evaluations += forecast.evaluations * len(inputs.sizes)
        return torch.stack(values), evaluations

    def run_textbook(self, train):
        self.textbook.zero_grad()
        self.textbook.evaluations, values = 0, []
        for t, u0 in zip(self.t, self.u0, strict=True):
            with torch.set_grad_enabled(train):
                forecast = self.textbook(t[None], u0[None], TOLERANCE)
            if train:
                forecast.abs().mean().backward()
            values.append(forecast.detach())
        return torch.cat(values), self.textbook.evaluations

    def run_textbook_batched(self, train):
        """The textbook's networks on all windows in one solve, under autocast at its floor."""
        if not hasattr(self, "batched"):
            points, cells = jittered_grid(self.case.nodes, self.case.space)
            copies = np.concatenate([cells + i * len(points) for i in range(self.case.batch)])
            nodes = torch.tensor(np.tile(points, (self.case.batch, 1)), dtype=torch.float32)
            self.batched = TextbookFEN(nodes, torch.tensor(copies), FEATURES, width=self.case.width)
            self.batched.load_state_dict(self.textbook.state_dict())
            self.batched.to(self.device)
        self.batched.evaluations = 0
        with torch.set_grad_enabled(train), autocast(self.device, "bf16"):
            forecast = self.batched(self.t[:1], self.u0.flatten(0, 1)[None], 1e-4)
        if train:
            forecast.abs().mean().backward()
        values = torch.stack(forecast[0].detach().chunk(self.case.batch, dim=1))
        return values, self.batched.evaluations * self.case.batch

    def textbook_fits(self, train):
        if self.device.type == "cuda":
            memory = torch.cuda.get_device_properties(0).total_memory
        else:
            memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return not train or 60 * self.n_cells * 2 * DEPTH * self.case.width * 4 < memory / 2

    def flops(self, train):
        """Of the matrix products in one evaluation of one window."""
        weights = sum(p.numel() for p in self.textbook.parameters() if p.ndim == 2)
        return 2 * weights * self.n_cells * (3 if train else 1)


def timed(function, *arguments):
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    start = time.perf_counter()
    result = function(*arguments)
    wait()
    return time.perf_counter() - start, result


def product_peak(device):
    """The best fp32 FLOP/s of a large matrix product."""
    size = 8192 if device == "cuda" else 768
    a = torch.randn(torch.get_num_threads() if device == "cpu" else 1, size, size, device=device)
    rows = a.flatten(0, 1)
    products = [(torch.bmm, a, a), (row_product, rows, a[0], a[0, 0])]
    return 2 * len(a) * size**3 / min(timed(*x)[0] for x in products for _ in range(15))


@cache
def _pair(case):
    return Pair(case)


def _run(case, method, train):
    seconds, (values, evaluations) = timed(getattr(_pair(case), method), train)
    return seconds, (values.cpu().numpy(), evaluations)


def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))


def speed(case, seconds=4.0):
    """Print medians for each evaluation (equal work) and the ratio for a whole window.

    The sides take turns, each in a process of its own: in one, they disturb each other's memory.
    """
    with _process() as ours, _process() as textbook, _process() as batched:
        sides = {"ours": (ours, "run_ours"), "textbook": (textbook, "run_textbook")}
        if case.device == "cuda" and case.batch > 1:
            sides["batched textbook"] = batched, "run_textbook_batched"
        _compare(case, sides, seconds)


def _compare(case, sides, seconds):
    def run(name, train):
        process, method = sides[name]
        return process.submit(_run, case, method, train).result()

    pair, peak = Pair(case), product_peak(case.device)
    for train in (True, False):
        runs = list(sides) if pair.textbook_fits(train) else ["ours"]
        warm_up = {name: run(name, train) for name in runs}
        for name, (_, (values, _)) in warm_up.items():
            error = np.linalg.norm(values - warm_up["ours"][1][0]) / np.linalg.norm(values)
            exact = case.precision == "fp32" and "batched" not in name
            assert error < (1e-4 if exact else 1e-2), f"{name} differs by {error:.1e}"
        once = sum(taken for taken, _ in warm_up.values())
        repeats = int(np.clip(seconds / once, 1 if once > 4 else 3, 15))
        if once > 30:  # Too long for a warm-up to matter.
            times = [{name: taken for name, (taken, _) in warm_up.items()}]
        else:
            times = [{name: run(name, train)[0] for name in runs} for _ in range(repeats)]
        medians = {name: statistics.median(x[name] for x in times) for name in runs}
        each = {name: medians[name] / warm_up[name][1][1] for name in runs}
        counts = {name: warm_up[name][1][1] / case.batch for name in runs}
        share = pair.flops(train) / each["ours"] / peak
        line = (
            f"{case!s:44} {'train' if train else 'forecast':8} {1e3 * each['ours']:8.2f} ms x "
            f"{counts['ours']:3.0f}, {share:4.0%} of {peak / 1e9:.0f} GFLOP/s"
        )
        for name in runs[1:]:
            line += (
                f" | {name} {1e3 * each[name]:7.2f} ms x {counts[name]:3.0f}: "
                f"{each[name] / each['ours']:.2f}x an evaluation, "
                f"{medians[name] / medians['ours']:.2f}x a window"
            )
        print(line, flush=True)


def _peak_and_growth(case, name):
    def peak():
        if case.device == "cuda":
            return torch.cuda.max_memory_allocated()
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    pair = Pair(case)
    if name == "textbook" and not pair.textbook_fits(True):
        return None
    before = peak()
    seconds, (_, evaluations) = timed(getattr(pair, f"run_{name}"), True)
    return peak(), peak() - before, seconds / evaluations


def memory(case):
    """Print the peak of one training step, each implementation in a process of its own."""
    for name in ("ours", "textbook"):
        with _process() as pool:
            if result := pool.submit(_peak_and_growth, case, name).result():
                peak, growth, each = result
                print(
                    f"{case!s:44} {name:8} peak {peak / 1e9:.2f} GB, growth {growth / 1e9:.2f} GB, "
                    f"{1e3 * each:.0f} ms an evaluation",
                    flush=True,
                )


class Operations(TorchDispatchMode):
    """Counts dispatched operations, and those among them that would wait for a GPU."""

    count = waits = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.count += 1
        self.waits += func is torch.ops.aten._local_scalar_dense.default
        return func(*args, **(kwargs or {}))


def operations(case):
    """Print the operations of a training step in which all windows share one solve and block."""
    pair = Pair(replace(case, cells_in_a_solve=10**9, gradient="direct"))
    pair.ours.block_cells = {case.device: 10**9}
    for name in ("ours", "textbook"):
        with Operations() as counted:
            _, evaluations = getattr(pair, f"run_{name}")(True)
        print(
            f"{case!s:44} {name:8} for each window: {counted.count / case.batch:.0f} operations, "
            f"{counted.waits / case.batch:.1f} waits, {evaluations / case.batch:.0f} evaluations",
            flush=True,
        )


def solver_share(case):
    """Print the share of a forecast that is spent outside du/dt, in the solver's own loop."""
    pair = Pair(case)
    inputs = pair.solves[0]
    with torch.no_grad():
        rate, t = pair.ours.bind(inputs), inputs.state.new_zeros(())
        evaluations = pair.ours(inputs).evaluations
        whole = min(timed(pair.ours, inputs)[0] for _ in range(7))
        alone = min(
            timed(lambda: [rate(t, inputs.state) for _ in range(evaluations)])[0] for _ in range(7)
        )
    print(f"{case!s:44} outside du/dt: {1 - alone / whole:.0%} of a forecast", flush=True)


MEASURES = {f.__name__: f for f in (speed, memory, operations, solver_share)}
SUITE = [
    *((speed, Case(nodes)) for nodes in (300, 1000, 10_000)),
    (speed, Case(10_000, gradient="recompute")),
    (memory, Case(10_000, gradient="recompute")),
    (memory, Case(100_000)),
    (operations, Case(300, batch=32)),
    (solver_share, Case()),
    *((speed, Case(width=width)) for width in (32, 256)),
    (speed, Case(space=3)),
    *((speed, Case(300, batch=32, cells_in_a_solve=cells)) for cells in (1, 8192, 32768)),
    (speed, Case(100_000)),
]
GPU_SUITE = [(speed, Case(batch=32, precision=precision)) for precision in ("fp32", "bf16")]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=", ".join(MEASURES))
    for option in fields(Case):
        parser.add_argument(f"--{option.name}", type=option.type, default=option.default)
    options = vars(parser.parse_args())
    chosen = [MEASURES[name] for name in options.pop("measures")]
    suite = SUITE + GPU_SUITE * (options["device"] == "cuda")
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {options['device']}")
    for measure, case in [(m, Case(**options)) for m in chosen] or suite:
        measure(case if chosen else replace(case, device=options["device"]))
