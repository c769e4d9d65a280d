"""`manyfit.scipy`: the arguments, results, warnings and exceptions of SciPy, around our own fit."""
