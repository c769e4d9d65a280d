"""Kernels for ties, priors, shared parameters and posteriors."""
