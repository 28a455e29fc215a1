"""What goes wrong while installing."""


class InstallError(Exception):
    """Why a command cannot go on, in words for its user."""
