"""Summing and solving the normal equations, in registers or on chip."""
