"""Generated installation files, shipped in the wheel."""
