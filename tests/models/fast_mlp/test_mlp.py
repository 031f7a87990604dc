import pytest
import torch

from fen_dist.models.fast_mlp import buffers
from fen_dist.models.fast_mlp.mlp import MLP
from fen_dist.models.fast_mlp.sigmoid_layers import sigmoid_layers


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("activation", ["tanh", "silu"])
@pytest.mark.parametrize("depth", [1, 3])
def test_the_tuned_network_equals_the_plain_formula(depth, activation, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    torch.manual_seed(0)
    mlp = MLP(7, 4, 9, depth, activation).double()
    mlp.layers[-1].reset_parameters()
    static, x = torch.randn(3, 200).double(), torch.randn(4, 200).double().requires_grad_()
    tuned, plain = mlp.bind(static)(x), mlp(torch.cat([static, x]))
    torch.testing.assert_close(tuned, plain)
    with torch.no_grad():
        torch.testing.assert_close(mlp.bind(static)(x), plain)
    wanted, seed = [x, *mlp.parameters()], torch.randn_like(plain)
    torch.testing.assert_close(*(torch.autograd.grad(y, wanted, seed) for y in (tuned, plain)))


def test_the_written_out_backward_pass_passes_gradcheck():
    torch.manual_seed(0)
    shapes = [(5, 3), (1, 4), (3, 4), (1, 4), (4, 4), (1, 4), (4, 4), (1, 2), (4, 2)]
    tensors = [torch.randn(2, *shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(lambda x, *weights: sigmoid_layers(x, list(weights)), tensors)


def test_a_buffer_is_reused_only_once_nothing_refers_to_it():
    def new():
        return buffers.empty((1234, 7), torch.float32)

    view = new()[0]
    address = view.data_ptr()
    other = new()
    assert other.data_ptr() != address
    del view
    assert new().data_ptr() == address
