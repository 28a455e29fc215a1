"""Shares, and the mirrors that Reflector's annotations ask for."""
