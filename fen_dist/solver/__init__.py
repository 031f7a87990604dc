"""Integration: error control, step budget, gradient modes and precision."""
