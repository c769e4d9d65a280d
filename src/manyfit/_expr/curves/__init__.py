"""Expressions of a whole curve, in which a point may depend on others: their steps, and their value in a kernel."""
