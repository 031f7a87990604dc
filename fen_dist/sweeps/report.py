"""A sweep's `report.html`."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fen_dist.config.yaml_files import to_yaml
from fen_dist.reporting.canvas import figure, png
from fen_dist.reporting.page import Listing, Picture, Section, Table, render_page
from fen_dist.reporting.scores import closing_table
from fen_dist.sweeps.ranking import TOLERANCE, Ranking
from fen_dist.sweeps.space import Range
from fen_dist.sweeps.sweep import Sweep
from fen_dist.sweeps.tables import label, overview, shown
from fen_dist.sweeps.trial import Trial

COLOURS = {"finished": "#1f5fbf", "stopped": "#9aa3b2"}
EXCESS = "validation loss above the best [%]"
PANELS_IN_A_ROW = 4
LINEAR_UP_TO = 10


def sweep_page(sweep: Sweep, ranking: Ranking, metrics: dict[str, Any], summary: str) -> str:
    causes = [[str(t.number), t.status, t.cause] for t in ranking.trials if t.cause]
    note = (
        "Trained: for so many epochs. Loss: the standardised validation error, above the winner's. "
        "NFE: evaluations of du/dt a training window. Time: of training. A star marks the front."
    )
    front = Picture(
        "Accuracy against cost",
        front_picture(sweep, ranking),
        "A trial that ASHA stopped counts with the model that it had, and the time that it took.",
    )
    on_front = Table("On the front", *overview(sweep, ranking, ranking.front), note)
    by_setting = Picture("By setting", _settings_picture(sweep, ranking))
    every = Table("All trials", *overview(sweep, ranking, ranking.trials))
    failures = [Table("Causes", ["trial", "status", "cause"], causes)] if causes else []
    sections = [
        Section("Front", [front, on_front]),
        Section("Winner", [closing_table(f"trial {ranking.winner.number}", metrics)]),
        Section("Trials", [by_setting, every, Listing("Settings", to_yaml(sweep.settings))]),
        Section("Failures", failures),
    ]
    return render_page(f"Sweep {sweep.folder.name}", summary, sections, metrics["test"]["verdict"])


def front_picture(sweep: Sweep, ranking: Ranking) -> bytes:
    with figure(1, 2, 3.8) as (drawing, ((cost, curves),)):
        cost.axhspan(0, 100 * TOLERANCE, color="#dcefdc", label=f"within {TOLERANCE:.0%}")
        corners = [(t.seconds, 100 * ranking.excess(t)) for t in ranking.front]
        cost.step(*zip(*corners, strict=True), where="post", color="#d9730d", label="front")
        _scatter(cost, ranking, {trial: trial.seconds for trial in ranking.rivals})
        for trial, corner in zip(ranking.front, corners, strict=True):
            cost.annotate(str(trial.number), corner, (4, 4), textcoords="offset points")
        cost.set(xlabel="training seconds", ylabel=EXCESS, xlim=(0, None))
        cost.legend()

        for trial in ranking.rivals:
            epochs, errors = zip(*((x["epoch"], x["val_mae"]) for x in trial.history), strict=True)
            curves.plot(epochs, errors, marker=".", color=COLOURS[trial.status], linewidth=1)
        curves.set(xlabel="epoch", ylabel="validation MAE")
        curves.xaxis.set_major_locator(MaxNLocator(integer=True))
        return png(drawing)


def _settings_picture(sweep: Sweep, ranking: Ranking) -> bytes:
    columns = min(len(sweep.space), PANELS_IN_A_ROW)
    with figure(-(-len(sweep.space) // columns), columns, 2.8) as (drawing, grid):
        for axes, (name, values) in zip(grid.flat, sweep.space.items(), strict=False):
            if isinstance(values, Range):
                places = {trial: trial.point[name] for trial in ranking.rivals}
                axes.set_xscale("log" if values.log else "linear")
            else:
                places = {trial: values.index(trial.point[name]) for trial in ranking.rivals}
                ticks = {place: shown(sweep, trial, name) for trial, place in places.items()}
                axes.set_xticks(list(ticks), list(ticks.values()))
            _scatter(axes, ranking, places)
            axes.set_xlabel(label(name))
        for axes in grid.flat[len(sweep.space) :]:
            axes.set_visible(False)
        grid[0, 0].set_ylabel(EXCESS)
        return png(drawing)


def _scatter(axes: Axes, ranking: Ranking, places: dict[Trial, float]) -> None:
    for status, colour in COLOURS.items():
        if trials := [trial for trial in places if trial.status == status]:
            excess = [100 * ranking.excess(trial) for trial in trials]
            axes.scatter([places[t] for t in trials], excess, color=colour, label=status, zorder=3)
    if axes.get_ylim()[1] > 3 * LINEAR_UP_TO:
        # Trials far behind would otherwise squeeze those near the best into one line.
        axes.set_yscale("symlog", linthresh=LINEAR_UP_TO, subs=[2, 5])
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("{x:g}")
        axes.set_ylim(bottom=-1)
