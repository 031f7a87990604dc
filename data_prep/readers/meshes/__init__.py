"""Simulation output in the VTK and XDMF formats."""
