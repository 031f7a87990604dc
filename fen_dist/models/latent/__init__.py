"""The latent FEN: hidden fields evolve with the state, under derivatives recovered on the mesh."""

from fen_dist.models.latent.model import LatentFEN

__all__ = ["LatentFEN"]
