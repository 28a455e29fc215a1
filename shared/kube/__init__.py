"""A small asyncio Kubernetes runtime that passes plain dicts. It knows nothing of trees."""
