"""The one failure that `hedgerow dev` reports by message alone."""


class DevError(Exception):
    """Something the user can mend. The message names the cause and what to do next."""
