"""The objects that make up an installation, each defined once, and how they are applied."""
