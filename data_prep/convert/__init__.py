"""The Dask job: create a store, append to it, add a level."""
