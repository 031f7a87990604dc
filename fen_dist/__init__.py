"""Finite Element Networks: learn the dynamics of a physical system from sparse observations."""
