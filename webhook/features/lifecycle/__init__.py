"""Checks on lifetimes, and on what is set aside."""
