"""The webhook's certificate authority and serving certificate."""
