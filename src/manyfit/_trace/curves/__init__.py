"""Tracing a model of the whole curve, into the steps of `_expr.curves`.

A stand-in's step is its value at the position that the `axis` variables give. So broadcasting is free, and indexing is
substitution. `library` has NumPy's and SciPy's functions in those terms, and `control` turns Python's loops into the
kernel's.
"""
