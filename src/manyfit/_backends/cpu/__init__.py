"""The CPU back end: a group is one LLVM vector, and threads share out the groups."""
