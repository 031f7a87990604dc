"""NetCDF, Zarr, GRIB and xarray objects: grids, CF stations and UGRID meshes."""
