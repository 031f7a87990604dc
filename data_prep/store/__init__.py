"""The Zarr format: write, read, verify."""
