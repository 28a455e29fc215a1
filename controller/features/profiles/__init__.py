"""Keeps in each namespace what its profiles ask for."""
