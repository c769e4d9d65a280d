"""Compiling a model whose points depend on each other. It is posed as for the host route, which is its fallback."""
