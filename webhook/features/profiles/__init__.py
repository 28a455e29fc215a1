"""Checks on profiles, and on the changes by which a namespace could shed or gain one."""
