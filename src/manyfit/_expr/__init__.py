"""A user's function as plain data: its operations, its derivative, and its value in a kernel or in NumPy."""
