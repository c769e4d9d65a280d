"""Array code in terms of elementwise steps.

An expression has no indices. Captured arrays are moved on the host instead (`moves`), short axes are written out
(`unrolled`), and a loop over the points is run once for all of them (`loops`).
"""
