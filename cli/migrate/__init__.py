"""`hedgerow migrate`: taking a cluster over from HNC, and handing it back."""
