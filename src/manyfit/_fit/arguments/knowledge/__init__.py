"""The arguments that say what is known: ties, shared parameters, priors and correlated noise."""
