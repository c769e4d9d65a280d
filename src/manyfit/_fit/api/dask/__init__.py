"""Fits of Dask arrays."""
