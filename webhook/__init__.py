"""Admission: the HTTP app, and one module of rules per kind of request."""
