import subprocess
import sys

import pytest

from fen_dist.models.settings import MODELS
from fen_dist.sweeps.space import Range, at_point, default_space, read_space
from fen_dist.tune import main
from tests.tiny import load_settings


def space_of(*arguments):
    settings = load_settings(arguments)
    return read_space(settings, settings.tune.space)


def test_dotted_nested_and_command_line_spaces_are_the_same(tmp_path):
    (tmp_path / "dotted.yaml").write_text(
        "tune:\n  space:\n    model.width: [8, 16]\n"
        "    solver.rtol, solver.atol: {low: 1e-4, high: 0.1, log: true}\n"
    )
    (tmp_path / "nested.yaml").write_text(
        "tune.space:\n  model:\n    width: ['8', 16, 16]\n"
        "  solver.rtol,solver.atol:\n    low: 1.0E-4\n    high: 0.1\n    log: true\n"
    )
    typed = (
        "tune.space.model.width=[8,16]",
        "tune.space.solver.rtol,solver.atol={low: 1e-4, high: 0.1, log: true}",
    )
    expected = {"model.width": [8, 16], "solver.rtol,solver.atol": Range(1e-4, 0.1, log=True)}
    assert space_of(f"{tmp_path}/dotted.yaml") == expected
    assert space_of(f"{tmp_path}/nested.yaml") == expected
    assert space_of(*typed) == expected


def test_keys_that_share_a_name_get_the_same_value():
    solver = at_point(load_settings([]), {"solver.rtol,solver.atol": 0.003}).solver
    assert (solver.rtol, solver.atol) == (0.003, 0.003)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("model.widht=[8]", "Did you mean model.width?"),
        ("model.width=[8,0]", "model.width must be between 1 and"),
        ("model.width=[8,wide]", "model.width=wide is not allowed"),
        ("model.width=[]", "must list 1 to 100 values"),
        ("model.width=8", "needs a list"),
        ("model.width={min: 8, max: 9}", "needs a list"),
        ("model.width={low: 9, high: 8}", "low < high"),
        ("model.name={low: fen, high: tfen}", "needs numbers"),
        ("train.seed={low: 0, high: 8, log: true}", "above 0"),
        ("solver.rtol={low: 0.1, high: 2}", "solver.rtol must be below 1"),
        ("solver.method=[rk4,rk9]", "solver.method=rk9 is not allowed"),
        ("data.nodes=[0.5,1.5]", "or a share in (0, 1]"),
        ("data.nodes={low: 100, high: 200}", "needs a list, not a range"),
        ("data.frame_stride=[1,2]", "share one store"),
        ("solver.eval_tolerance=[0.1]", "how trials are scored"),
        ("model.name=[fen,gwn] tune.space.model.terms=[[source]]", "gwn has no model.terms"),
        ("solver.rtol=[0.1] tune.space.solver.atol,solver.rtol=[0.1]", "solver.rtol twice"),
        ("train.lr={low: 0.1, high: 1} tune.search=grid", "needs a list of values for train.lr"),
    ],
)
def test_a_bad_space_is_refused_with_its_cause_and_nothing_is_written(
    space, message, tmp_path, capsys
):
    arguments = f"tune.space.{space}".replace(" tune.", "\ntune.").splitlines()
    assert main([*arguments, f"run.dir={tmp_path}/sweep"]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "sweep").exists()


@pytest.mark.parametrize(("argument", "status"), [("--help", 0), ("tune.space.train.lr=[-1]", 2)])
def test_help_and_a_bad_space_need_no_heavy_library(argument, status):
    script = (
        f"import sys; from fen_dist.tune import main; assert main([{argument!r}]) == {status}; "
        "assert not {'torch', 'ray', 'optuna', 'wandb'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize("name", MODELS)
def test_the_default_space_suits_each_model_and_holds_its_own_size(name):
    settings = load_settings([f"model.name={name}", "data.nodes=1000"])
    space = read_space(settings, default_space(settings, 1000, 998, 8, has_solver=True))
    model = settings.model.resolved()
    assert min(space["model.width"]) < model.width < max(space["model.width"])
    assert model.width in space["model.width"] and model.depth in space["model.depth"]
    assert space["data.nodes"] == ([500, 1000] if name == "latent_fen" else [250, 500, 1000])
    assert ("model.dropout" in space) == (name == "latent_fen")


def test_the_default_space_leaves_out_what_cannot_matter():
    space = default_space(
        load_settings(["model.name=tfen", "solver.method=rk4", "data.nodes=1.0"]),
        1.0,
        30,
        8,
        has_solver=True,
    )
    assert list(space) == ["model.width", "model.depth"]
