"""Who loads and adds what, on the device."""
