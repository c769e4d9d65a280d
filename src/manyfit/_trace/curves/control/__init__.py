"""Python's loops as loops of the kernel. The source is rewritten so that each body is a function, traced once."""
