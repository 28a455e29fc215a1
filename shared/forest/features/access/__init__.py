"""Who can do what: Kubernetes' RBAC, evaluated as the API server evaluates it."""
