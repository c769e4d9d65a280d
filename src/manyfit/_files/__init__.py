"""Reading users' files, and writing results without harming any."""
