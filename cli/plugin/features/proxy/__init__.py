"""`kubectl hns proxy`, through which ordinary tools create and list namespaces as a tenant."""
