"""Assembles a training run and owns its folder."""
