"""Lifetimes, and undoing a deletion."""
