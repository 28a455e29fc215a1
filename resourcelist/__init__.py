"""The optional aggregated API that lists and watches a subtree, showing each caller what they may read."""
