"""Integration with torchdiffeq: error control, step budget, gradient modes and precision."""
