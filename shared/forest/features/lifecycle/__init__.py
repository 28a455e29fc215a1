"""When a subnamespace expires, and what keeps it from doing so."""
