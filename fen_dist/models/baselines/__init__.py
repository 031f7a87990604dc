"""The models that the paper compares FEN with."""
