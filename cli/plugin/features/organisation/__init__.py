"""The organisation as one file: `export`, `diff`, `apply` and `render`."""
