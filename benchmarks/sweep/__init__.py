"""Sweeps: each family's shapes between the benchmark's cases, under the chosen plan and its rivals."""
