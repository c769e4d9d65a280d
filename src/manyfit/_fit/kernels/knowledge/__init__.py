"""Kernels for ties, priors and shared parameters."""
