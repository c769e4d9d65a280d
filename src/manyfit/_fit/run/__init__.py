"""The launches, on the host."""
