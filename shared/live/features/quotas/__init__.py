"""Hierarchical quotas."""
