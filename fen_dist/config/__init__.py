"""Presets, files and overrides, merged into checked settings."""
