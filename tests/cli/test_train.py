"""`fen_dist.train`, in this process."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch
import xarray as xr
import yaml

import fen_dist
from benchmarks.commands import inputs
from data_prep.convert import pipeline
from data_prep.io.errors import UserError
from data_prep.settings import DataSettings
from fen_dist import tune
from fen_dist.config.keys import keys
from fen_dist.ranks import Ranks
from fen_dist.runs.execute import set_up_training
from fen_dist.train import main
from fen_dist.windows.arrays import inputs_from_arrays
from tests.manual import examples
from tests.meshes import square
from tests.tiny import history, metrics, planned, write_wave

QUICK = [
    "model.width=8",
    "model.depth=1",
    "train.epochs=1",
    "train.horizon=3",
    "wandb.mode=disabled",
]


def test_a_run_leaves_its_settings_history_and_scores(tiny, tmp_path, capsys):
    assert main([*tiny, f"run.dir={tmp_path}", "train.first_horizon=1", "train.epochs=5"]) == 0
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert {f"{section}.{key}" for section in config for key in config[section]} == set(keys())
    assert (config["train"]["precision"], config["solver"]["eval_tolerance"]) == ("fp32", 1e-4)
    epochs, scores = history(tmp_path), metrics(tmp_path)
    assert [(x["epoch"], x["horizon"], x["windows"]) for x in epochs] == [
        (n, min(n, 3), 14) for n in range(1, 6)
    ]
    assert scores["val"]["mae"] == pytest.approx(min(x["val_mae"] for x in epochs), rel=1e-3)
    assert scores["test"]["mae"] < 0.8 * scores["test"]["persistence_mae"]
    assert "damped persistence" in capsys.readouterr().out


@pytest.mark.blank_report
def test_persistence_is_scored_as_the_raw_file_says(tiny, tmp_path):
    assert main([*tiny, f"run.dir={tmp_path}/run", "train.epochs=1"]) == 0
    u = xr.load_dataset(write_wave(tmp_path / "wave.nc")).u.values
    errors = [np.abs(u[start + 1 : start + 4] - u[start]).mean() for start in (27, 28)]
    test = metrics(tmp_path / "run")["test"]
    assert (test["windows"], test["persistence_mae"]) == (
        2,
        pytest.approx(np.mean(errors), rel=1e-5),
    )


@pytest.mark.blank_report
def test_training_stops_early_once_validation_stalls(tiny, tmp_path):
    stalled = ["train.lr=1e-30", "train.patience=2", "train.epochs=9"]
    assert main([*tiny, f"run.dir={tmp_path}", *stalled]) == 0
    assert (metrics(tmp_path)["best_epoch"], len(history(tmp_path))) == (1, 3)


@pytest.mark.parametrize("name", ["tfen", "flux_fen"])
@pytest.mark.blank_report
def test_other_units_give_the_same_model(name, tmp_path):
    wave = xr.load_dataset(write_wave(tmp_path / "wave.nc")).astype("float64")
    wave = wave.assign(p=1000 + wave.u**2).assign_coords(time=np.arange(32.0))
    other = wave.assign(p=100 * wave.p).assign_coords(
        time=wave.time * 60, x=wave.x * 1e3 + 4.8e5, y=wave.y * 1e3
    )
    weights = []
    for number, data in enumerate([wave, other]):
        data.to_netcdf(source := tmp_path / f"{number}.nc")
        run = tmp_path / str(number)
        assert main([f"data.source={source}", f"run.dir={run}", f"model.name={name}", *QUICK]) == 0
        tensors = safetensors.numpy.load_file(run / "model.safetensors")
        weights.append(
            np.concatenate([tensors[k].ravel() for k in sorted(tensors) if "weights/" in k])
        )
    np.testing.assert_allclose(*weights, atol=1e-5)


@pytest.mark.blank_report
def test_later_splits_do_not_leak_into_the_weights(tmp_path):
    wave, saved = xr.load_dataset(write_wave(tmp_path / "wave.nc")), []
    for number, data in enumerate([wave, wave.where(wave.time < wave.time[23], 3 * wave + 1)]):
        data.to_netcdf(source := tmp_path / f"{number}.nc")
        run = tmp_path / str(number)
        assert main([f"data.source={source}", f"run.dir={run}", "model.name=flux_fen", *QUICK]) == 0
        saved.append(safetensors.numpy.load_file(run / "model.safetensors"))
    for name in saved[0]:
        if name != "header" and not name.startswith("uncertainty/"):  # It is validation's.
            np.testing.assert_array_equal(saved[0][name], saved[1][name])


@pytest.mark.blank_report
def test_node_statistics_are_not_learned_from_where_the_test_mesh_has_none(tmp_path):
    wave = xr.load_dataset(write_wave(tmp_path / "wave.nc", frames=6))
    for number in range(3):
        (folder := tmp_path / "runs" / str(number)).mkdir(parents=True)
        wave.isel(x=slice(number, None)).to_netcdf(folder / "a.nc")
    run = tmp_path / "run"
    assert (
        main([f"data.source={tmp_path}/runs", f"run.dir={run}", "model.name=flux_fen", *QUICK]) == 0
    )
    model = fen_dist.load(run).model
    inputs = inputs_from_arrays(square(4), square(4)[:, :1], [0, 1], context=model.context)
    other = replace(inputs, node_mean=inputs.node_mean + 1)
    assert torch.equal(model(inputs).values, model(other).values)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.blank_report
def test_low_precision_trains_and_says_once_that_it_has_a_floor(precision, tiny, tmp_path, capsys):
    tight = ["solver.method=dopri5", "solver.rtol=1e-6", "solver.atol=1e-6", "train.epochs=2"]
    tight.append("train.optimiser=adam")  # SOAP would amplify the differences in rounding.
    for name in ("fp32", precision):
        assert main([*tiny, *tight, f"run.dir={tmp_path}/{name}", f"train.precision={name}"]) == 0
    assert capsys.readouterr().out.count("cannot resolve tolerances") == 1
    exact, low = (history(tmp_path / name)[-1] for name in ("fp32", precision))
    assert low["nfe"] <= 1.5 * exact["nfe"]
    assert low["val_mae"] == pytest.approx(exact["val_mae"], rel=0.01)


def test_an_unset_horizon_shrinks_to_fit_and_says_so(tiny, tmp_path, capsys):
    assert main([*tiny, f"run.dir={tmp_path}", "train.horizon=null", "train.epochs=1"]) == 0
    assert metrics(tmp_path)["horizon"] == 4
    assert "train.horizon=4" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("train.epoch=1", "Did you mean train.epochs"),
        ("data.source=absent.nc", "absent.nc"),
        ("data.variables=[w]", r"\bw\b.*\bu\b"),
        ("train.horizon=20", "21"),
        ("model.terms=[absent.Term]", "cannot be imported"),
        ("train.init_from=absent", "no model"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(
    mistake, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    write_wave("wave.nc")
    assert main(["data.source=wave.nc", "data.store=a.zarr", "run.dir=run", mistake]) == 2
    assert re.fullmatch(f"Error: .*{message}.*\n", capsys.readouterr().err)
    assert [path.name for path in tmp_path.iterdir()] == ["wave.nc"]


@pytest.fixture
def reaction(tmp_path, monkeypatch):
    """The manual's example of a term of one's own, as an importable module."""
    code = examples("models.md")[0]
    (tmp_path / "my_terms.py").write_text(code)
    # As under `python -m`. Ray's workers import from the driver's working directory too.
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield "model.terms=[source,transport,my_terms.Reaction]"
    sys.modules.pop("my_terms", None)


@pytest.mark.parametrize(
    "mode",
    [
        "direct",
        *(pytest.param(x, marks=pytest.mark.blank_report) for x in ("recompute", "adjoint")),
    ],
)
@pytest.mark.parametrize("model", ["latent_fen", "tfen"])
def test_a_users_term_is_trained_and_is_loaded_only_by_name(model, mode, reaction, tiny, tmp_path):
    run = tmp_path / "run"
    settings = [f"model.name={model}", f"solver.gradient={mode}", "train.epochs=1"]
    assert main([*tiny, reaction, f"run.dir={run}", *settings]) == 0
    assert safetensors.numpy.load_file(run / "model.safetensors")[
        "weights/own_terms.0.term.rate"
    ].any()
    del sys.modules["my_terms"]
    with pytest.raises(UserError, match=r"my_terms\.Reaction"):
        fen_dist.load(run)
    assert "my_terms" not in sys.modules
    level = pipeline.prepare(DataSettings(store=tiny[0].partition("=")[2]))
    rates = fen_dist.load(run, terms=["my_terms.Reaction"]).dynamics(level).rate
    assert rates.sel(term="my_terms.Reaction").any()


@pytest.mark.slow
def test_a_users_term_trains_under_ray(reaction, tiny, ray_cluster, tmp_path):
    for workers in (0, 2):
        settings = [
            f"run.dir={tmp_path}/{workers}",
            f"train.workers={workers}",
            "solver.method=rk4",
        ]
        assert main([*tiny, reaction, *settings, "train.epochs=1"]) == 0
    alone, shared = (metrics(tmp_path / name)["val"]["mae"] for name in "02")
    assert shared == pytest.approx(alone, rel=1e-3)


@pytest.mark.slow
def test_a_sweep_tests_a_winner_that_has_a_users_term(reaction, tiny, ray_cluster, tmp_path):
    space = ["tune.space.train.lr=[0.01]", "train.epochs=1"]
    assert tune.main([*tiny, reaction, *space, f"run.dir={tmp_path}/sweep"]) == 0
    assert metrics(tmp_path / "sweep")["test"]["windows"] == 2


@pytest.mark.parametrize("nodes", [100, 2000])
def test_adams_first_step_moves_the_velocity_by_a_sliver_of_a_cell_on_any_mesh(tmp_path, nodes):
    inputs.sea(20, 3000, np.random.default_rng(0)).to_netcdf(tmp_path / "sea.nc")
    one_step = ["train.epochs=1", "train.windows_per_epoch=1", "train.schedule=constant"]
    places = [f"data.source={tmp_path}/sea.nc", f"data.nodes={nodes}", f"run.dir={tmp_path}/run"]
    training = set_up_training(planned([*places, *one_step, "train.horizon=1"]), Ranks())
    training.run()
    model, loader = training.model, training.loader
    start = loader.inputs([loader.window(training.train.level.trajectories[0], 0, 1)])
    speed = model.velocity(start, torch.tensor(0.0), start.state).norm(dim=1).max()
    assert 1e-3 < speed / model.settings.resolution < 0.05
