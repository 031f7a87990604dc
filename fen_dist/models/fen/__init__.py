"""Finite Element Networks, whose du/dt is a sum of terms with learned coefficients."""

from fen_dist.models.fen.model import FEN

__all__ = ["FEN"]
