"""Ends lifetimes, and restores or deletes what is set aside."""
