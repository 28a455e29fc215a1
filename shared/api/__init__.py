"""The resources, labels, annotations and finalizers that make up Hedgerow's API."""
