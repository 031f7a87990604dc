"""Terms that users write: plain modules, named by their import path."""

from pkgutil import resolve_name
from typing import Any

from torch import Tensor, nn

from data_prep.io.errors import UserError, require
from fen_dist.batch import Shape
from fen_dist.models.cells import Cells


def term_class(path: str) -> Any:
    try:
        cls = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"model.terms names {path}, which cannot be imported ({error}). Its module must be "
            "installed, or lie in the working directory."
        ) from None
    require(
        isinstance(cls, type) and issubclass(cls, nn.Module),
        f"model.terms names {path}, which is not a subclass of torch.nn.Module.",
    )
    return cls


class OwnTerm(nn.Module):
    """Builds `Class(shape)`, and checks that it maps `Cells` to rates."""

    def __init__(self, path: str, shape: Shape) -> None:
        super().__init__()
        cls = term_class(path)
        self.path = path
        self.term = cls() if cls.__init__ is nn.Module.__init__ else cls(shape)

    def forward(self, cells: Cells) -> Tensor:
        rates: Tensor = self.term(cells)
        features, vertices, count = cells.values.shape
        if rates.shape == (features, count):
            return rates.unsqueeze(1)
        if rates.shape not in ((features, vertices, count), (features, 1, count)):
            raise UserError(
                f"{self.path} returned rates shaped {tuple(rates.shape)}. Return (feature, vertex, "
                f"cell), here {(features, vertices, count)}, or (feature, cell)."
            )
        return rates
