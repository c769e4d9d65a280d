"""What comes back, and its form in a file."""
