"""Train and evaluate every model on equal budgets, and rewrite their tables in accuracy.md.

    python -m benchmarks.results --agulhas path/to/GlobCurrent_example_data

Finished runs are skipped and stopped ones resume, so the same command can be run again.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch

import fen_dist
from benchmarks.pages import rewrite, table
from data_prep import demo
from data_prep.convert import pipeline
from data_prep.settings import DataSettings
from fen_dist import evaluate, train
from fen_dist.fem.assembly import node_sum
from fen_dist.fem.geometry import Geometry
from fen_dist.reporting.console import Printer, send_log_to

# The run's name, its label, and the settings that it adds to the defaults.
MODELS = [
    ("pa_dgn", "PA-DGN", ["model.name=pa_dgn"]),
    ("gwn", "GWN", ["model.name=gwn"]),
    ("ct_mpnn", "CT-MPNN", ["model.name=ct_mpnn"]),
    ("fen", "FEN", ["model.name=fen", "model.width=137"]),  # As many parameters as T-FEN.
    ("tfen", "T-FEN", ["model.name=tfen"]),
]
REFERENCES = {
    "persistence": "Persistence",
    "damped_persistence": "Damped persistence",
    "least_squares": "Least squares",
}
MESHES = {"agulhas": "[500,1000,1.0]", "demo": "[200,400,1.0]"}
BUDGET = ["train.clock=cpu", "train.epochs=1000", "train.patience=null", "train.val_windows=16"]


def evaluated(options, data, name, settings, experiments=None):
    """Return the evaluation of one run on the preset `data`, after doing whatever it lacks."""
    run = options.runs / f"{data}-{name}"
    if not (run / "evaluation.json").exists():
        if data == "agulhas" and not options.agulhas:
            raise SystemExit("Name the folder of GlobCurrent files with --agulhas.")
        source = [f"data.source={options.agulhas}"] * (data == "agulhas")
        places = [*source, f"data.store={options.runs}/{data}.zarr", f"run.dir={run}"]
        here = ["train.workers=0", "train.device=cpu", "wandb.mode=disabled"]
        train.train([data, *places, *here, *BUDGET, f"train.max_time={options.seconds}", *settings])
        if experiments is None:
            experiments = [f"evaluate.nodes={MESHES[data]}", "evaluate.horizon=60"]
        evaluate.evaluate([f"run.dir={run}", "train.device=cpu", *experiments])
    history = [json.loads(line) for line in (run / "history.jsonl").read_text().splitlines()]
    evaluation = json.loads((run / "evaluation.json").read_text())
    return evaluation | {"trained_windows": sum(epoch["windows"] for epoch in history)}


def velocity_scores(run, store):
    """The mean cosine with the demo's true flow, and the median ratio of speeds, on test frames."""
    forecaster, level = fen_dist.load(run), pipeline.prepare(DataSettings(store=str(store)))
    cosines, ratios = [], []
    for trajectory in level.trajectories:
        mesh = Geometry.from_mesh(trajectory.mesh.points, trajectory.mesh.cells)
        true = demo.velocity(trajectory.mesh.points).T
        for frame in trajectory.splits["test"][::6]:
            u = torch.tensor(trajectory.values[frame : frame + 1][0].T)
            slope = node_sum(mesh)(mesh.gradient(mesh.gather(u)).norm(dim=1, keepdim=True))[0]
            steep = (slope > 0.1 * slope.max()).numpy()
            learned = forecaster.dynamics(level, trajectory=trajectory.name, start=frame).velocity
            speed, true_speed = (np.linalg.norm(x, axis=0) for x in (learned[0], true))
            cosines += list(((learned.values[0] * true).sum(axis=0) / speed / true_speed)[steep])
            ratios += list((speed / true_speed)[steep])
    return np.mean(cosines), np.median(ratios)


def relative(scores, key="mae"):
    diverged = f" ({scores['diverged']} diverged)" * bool(key == "mae" and scores["diverged"])
    return f"{scores[key] / scores['persistence_mae']:.3f}{diverged}"


def section(data, runs):
    """The tables of one data set; `runs` maps each model's label to its evaluation."""
    first = next(iter(runs.values()))
    own, longer = first["forecast"], first["extrapolation"]
    main, others = [], []
    for key, label in REFERENCES.items():
        key = f"{key}_mae"
        main.append([label, "", "", f"{own[key]:.4f}", relative(own, key)])
        others.append([label, *(relative(x, key) for x in [*first["meshes"], longer])])
    for label, run in runs.items():
        scores = run["forecast"]
        mae = f"{scores['mae']:.4f}" + f" ({scores['nfe']:.0f})" * bool(scores["nfe"])
        counts = f"{run['parameters']:,}", f"{run['trained_windows']:,}"
        main.append([label, *counts, mae, relative(scores)])
        others.append([label, *map(relative, [*run["meshes"], run["extrapolation"]])])
    header = ["", "Parameters", "Windows trained on", "10-step MAE (evaluations)", "Relative"]
    meshes = [f"{x['nodes']:,} nodes" for x in first["meshes"]]
    return [
        f"### `{data}`",
        f"Trained and scored on {own['nodes']:,} nodes; {own['windows']} test windows.",
        table(header, main),
        "The same models on other meshes (10 steps), and over 60 steps on the training mesh "
        f"({longer['windows']} window{'s' * (longer['windows'] > 1)}), relative to persistence:",
        table(["", *meshes, "60 steps"], others[1:]),
    ]


def parse_options(description=__doc__):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--agulhas", help="the folder of daily GlobCurrent files")
    parser.add_argument("--runs", type=Path, default="runs/results", help="where runs are kept")
    parser.add_argument("--seconds", type=float, default=120, help="CPU seconds of each training")
    send_log_to(Printer())
    torch.set_num_threads(1)
    return parser.parse_args()


def main():
    options, paragraphs = parse_options(), []
    for data in MESHES:
        runs = {label: evaluated(options, data, name, extra) for name, label, extra in MODELS}
        paragraphs += section(data, runs)
    cosine, ratio = velocity_scores(options.runs / "demo-tfen", options.runs / "demo.zarr")
    paragraphs.append(
        f"T-FEN's learned velocity has a mean cosine of **{cosine:.3f}** with the demo's true "
        f"flow, and a median of {ratio:.2f} times its speed. That is over every sixth test frame, "
        "at the nodes where the dye's gradient exceeds a tenth of the frame's steepest."
    )
    rewrite("benchmarks/accuracy.md", "results", paragraphs)


if __name__ == "__main__":
    main()
