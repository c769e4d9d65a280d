"""Geometric shapes as least-squares problems."""
