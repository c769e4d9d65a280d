"""What comes back, and its form in a file."""

ARRAYS = (
    "params", "stderr", "covariance", "chi2", "n_points", "dof", "n_iter", "status", "success", "at_bound",
    "prior_chi2",
)  # fmt: skip
# These pass through a result on their way to a shared fit's outer solver, or into a posterior.
COUPLING = ("coupling", "response")
POSTERIOR = ("mean", "std", "r_hat", "ess", "draws", "agree")
