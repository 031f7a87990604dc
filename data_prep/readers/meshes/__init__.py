"""Simulation output in the VTK, XDMF and Exodus formats."""
