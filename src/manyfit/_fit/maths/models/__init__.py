"""The ready-made models and their guesses."""
