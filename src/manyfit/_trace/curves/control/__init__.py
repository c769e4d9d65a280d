"""Python's loops as loops of the kernel. A function's source is rewritten so that each body is a function, traced once."""
