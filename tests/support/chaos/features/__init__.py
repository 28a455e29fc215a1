"""Later features, each with its operations and its part of the reference. It shares no code with the product."""
