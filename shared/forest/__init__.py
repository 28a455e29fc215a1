"""The model of namespaces and their objects, and every decision about them. Nothing here does I/O."""
