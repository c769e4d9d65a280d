"""What a substituted function finds under the names of Python's, NumPy's and its author's own things."""
