import pytest
import torch

from fen_dist.training.averaging import WeightAverage
from fen_dist.training.soap import Soap


def fitted(optimiser):
    """The error left in a regression whose inputs are strongly correlated."""
    torch.manual_seed(0)
    x = torch.randn(200, 12) * torch.logspace(0, -2, 12) @ torch.linalg.qr(torch.randn(12, 12)).Q
    true, weight = torch.randn(12, 5), torch.zeros(12, 5, requires_grad=True)
    fit = optimiser([weight], lr=0.05)
    for step in range(300):
        fit.param_groups[0]["lr"] = 0.05 * (1 - step / 300)
        fit.zero_grad()
        (x @ (weight - true)).square().mean().backward()
        fit.step()
    return float((weight - true).detach().norm() / true.norm())


def test_soap_solves_an_ill_conditioned_regression_that_adam_does_not():
    assert fitted(Soap) < 0.1 and fitted(torch.optim.Adam) > 0.2


def test_a_vector_gets_the_steps_of_adam():
    ours, theirs = (torch.ones(3, requires_grad=True) for _ in range(2))
    for weight, fit in [
        (ours, Soap([ours], 0.1)),
        (theirs, torch.optim.Adam([theirs], 0.1, (0.95, 0.95))),
    ]:
        for _ in range(20):
            fit.zero_grad()
            (weight * torch.arange(1, 4)).sin().sum().backward()
            fit.step()
    torch.testing.assert_close(ours, theirs)


def test_the_average_stands_in_for_the_weights_and_gives_them_back():
    weight = torch.zeros(())
    average = WeightAverage([weight], share=1.0)
    for step in range(1, 10):
        weight.fill_(step)
        average.update(step)
    with average.applied():
        assert float(weight) == pytest.approx(5)
    assert weight == 9
