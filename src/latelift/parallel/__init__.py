"""Sums over the pieces of a table, on threads or on Dask."""
