"""From a size and a device to a plan."""
