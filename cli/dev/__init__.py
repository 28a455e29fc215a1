"""`hedgerow dev`: a real control plane on this machine, with Hedgerow installed into it."""
