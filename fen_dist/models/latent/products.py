"""A linear layer on many rows, by the faster of torch's two libraries.

`addmm` calls MKL, which leaves AVX-512 unused on AMD's processors. A convolution calls oneDNN. On
Zen 5 that halves the time of the product and of its gradients, from about 1,000 rows.
"""

import torch
from torch import Tensor
from torch.nn.functional import conv2d

FEWEST_ROWS = 700
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


def row_product(x: Tensor, weight: Tensor, added: Tensor) -> Tensor:
    """Return `x @ weight.T + added`. `added` is a bias, or has a row for each of `x`."""
    if not (_HAS_AVX512 and x.is_cpu and x.dtype == torch.float32 and len(x) >= FEWEST_ROWS):
        return torch.addmm(added, x, weight.T)
    bias, image = added if added.ndim == 1 else None, x[None, None].permute(0, 3, 1, 2)
    # A 1 x 1 kernel ignores dilation. Without it, torch would not call oneDNN on one thread.
    product = conv2d(image, weight[..., None, None], bias, dilation=2)
    product = product.permute(0, 2, 3, 1).reshape(len(x), -1)
    return product + added if bias is None else product
