"""Reconcilers: each reads the forest, plans, and applies the plan with conditional writes."""
