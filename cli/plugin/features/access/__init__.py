"""`who-can` and `access`."""
