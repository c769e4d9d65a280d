"""Circles and spheres as least-squares problems."""
