"""What the features add to `hedgerow migrate`."""
