"""A model, or a guess, that is called on the host."""
