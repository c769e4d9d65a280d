"""From a user's values to checked ones that know no device."""
