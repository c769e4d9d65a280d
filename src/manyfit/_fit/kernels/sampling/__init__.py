"""Kernels that sample posteriors."""
