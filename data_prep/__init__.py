"""Raw files to Zarr stores of pre-triangulated meshes."""
