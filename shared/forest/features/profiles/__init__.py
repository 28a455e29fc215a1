"""Which profiles apply to a namespace, and what they make there."""
