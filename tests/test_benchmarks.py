"""The benchmarks still run. Their figures are no business of the tests."""

import importlib
from pathlib import Path

import pytest

from benchmarks import step, throughput

SCRIPTS = sorted(path.stem for path in Path(step.__file__).parent.glob("*.py"))


@pytest.mark.parametrize("name", SCRIPTS)
def test_each_can_be_imported(name):
    assert importlib.import_module(f"benchmarks.{name}").__doc__


def test_the_step_agrees_with_the_textbook(capsys):
    step.speed(step.Case(nodes=16, width=4, device="cpu"), seconds=0)
    assert capsys.readouterr().out.count("x an evaluation") == 2


def test_the_loop_is_timed(capsys):
    throughput.measure(throughput.Case.parse("nodes=16,steps=1,device=cpu"))
    assert "ms a step" in capsys.readouterr().out
