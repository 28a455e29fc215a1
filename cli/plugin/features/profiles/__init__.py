"""`profile render`, `create --profile`, and the part of `explain` about profiles."""
