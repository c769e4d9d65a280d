"""Models in the ways that public code writes them, a module for each field. None was adapted to manyfit."""
