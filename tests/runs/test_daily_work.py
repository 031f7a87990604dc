"""Data arrives, late or corrected, and a new run trains on from the last."""

import numpy as np
import pandas as pd
import pytest

import data_prep
from data_prep.convert import levels, source_values
from data_prep.io.errors import UserError
from data_prep.store import StoredSources
from fen_dist import prepare, train
from fen_dist.runs.folder import RunFolder
from tests import noisy

pytestmark = pytest.mark.blank_report

TABLE = noisy.as_table(noisy.red_noise(120))
SMALL = [
    "model.width=6",
    "train.epochs=1",
    "train.horizon=2",
    "train.windows_per_epoch=4",
    "wandb.mode=disabled",
]


def assert_holds(store, table, folder):
    """Every level and the source are those of a store that is made anew from `table`."""
    fresh = noisy.stored(table, folder, nodes=10)
    for nodes in (10, 1.0):
        ours, theirs = (
            data_prep.prepare(data_prep.DataSettings(store=x, nodes=nodes))
            for x in (store, fresh.store)
        )
        for name in ("values", "observed", "times"):
            np.testing.assert_allclose(
                *(getattr(x.trajectories[0], name)[:] for x in (ours, theirs))
            )
    np.testing.assert_allclose(*(StoredSources(x).values(0, slice(None)) for x in (ours, theirs)))


@pytest.mark.parametrize("frames", [80, 120])
def test_late_values_are_taken_in_and_corrections_on_request(tmp_path, monkeypatch, frames):
    monkeypatch.setattr(source_values, "_CHUNK_BYTES", 8 * 16 * 8)
    monkeypatch.setattr(levels, "_CHUNK_BYTES", 4 * 16 * 8)
    path, store, table = tmp_path / "air.csv", str(tmp_path / "a.zarr"), TABLE[: 16 * frames]

    def take_in(table, **settings):
        table.to_csv(path, index=False)
        data_prep.prepare(data_prep.DataSettings(str(path), store, **settings), append=True)

    take_in(TABLE[: 16 * 80].drop([20, 21, 1270]), nodes=10)
    data_prep.prepare(data_prep.DataSettings(store=store, nodes=1.0))
    take_in(table)
    assert_holds(store, table, tmp_path / "late")

    corrected = table.assign(u=table.u.mask(table.index == 500, 0.125)).drop(900)
    with pytest.raises(UserError, match=r"air\.csv no longer agrees with frame 31.*data\.revise"):
        take_in(corrected)
    assert_holds(store, table, tmp_path / "refused")
    take_in(corrected, revise=True)
    assert_holds(store, corrected, tmp_path / "corrected")


@pytest.mark.parametrize("split", ["[0.5,0.25,0.25]", "[2020-02-10,2020-03-01]"])
def test_one_command_trains_on_with_the_splits_moved_forward(tmp_path, split):
    (raw := tmp_path / "raw").mkdir()
    TABLE[: 16 * 80].to_csv(raw / "a.csv", index=False)
    first, second = RunFolder(f"{tmp_path}/first"), RunFolder(f"{tmp_path}/second")
    data = [
        f"data.source={raw}",
        f"data.split={split}",
        "data.hold_out=[S05]",
        "data.bounds.u=[-9,9]",
    ]
    assert train.main([*data, *SMALL, f"run.dir={first.url}"]) == 0

    TABLE[16 * 80 :].to_csv(raw / "b.csv", index=False)
    assert prepare.main([f"run.dir={first.url}"]) == 0
    assert train.main([f"run.dir={first.url}", "train.epochs=2"]) == 0
    assert first.read_json("metrics.json")["test"]["windows"] == 58

    for _ in range(2):  # The second time, it resumes.
        assert train.main([f"train.init_from={first.url}", f"run.dir={second.url}"]) == 0
    settings = second.settings()
    assert (settings.model, settings.data.hold_out) == (first.settings().model, ["S05"])
    level = data_prep.prepare(settings.data)
    assert level.trajectories[0].splits == {
        "train": range(60),
        "val": range(60, 90),
        "test": range(90, 120),
    }
    assert second.has("parent.safetensors") and len(second.history()) == 2
    assert len(pd.read_csv(second / "node_scores.csv")) == 15
