"""What the features share to keep generated objects in tenants' namespaces."""
