"""The programs `hedgerow` and `kubectl-hns`."""
