import pytest
import torch

from fen_dist.models.latent import products


@pytest.mark.parametrize("added", [(7,), (900, 7)])
def test_the_product_and_its_gradients_are_those_of_a_linear_layer(monkeypatch, added):
    monkeypatch.setattr(products, "_HAS_AVX512", True)
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(*x, requires_grad=True) for x in ((900, 40), (7, 40), added))
    results = []
    for y in (products.row_product(x, weight, bias), x @ weight.T + bias):
        results.append([y, *torch.autograd.grad(y.sin().sum(), [x, weight, bias])])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)
