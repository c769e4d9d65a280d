"""What comes back, and its form in a file."""

ARRAYS = ("params", "stderr", "covariance", "chi2", "n_points", "dof", "n_iter", "status", "success", "at_bound")
