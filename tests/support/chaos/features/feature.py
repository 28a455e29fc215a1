"""What the driver asks of a feature."""

from typing import ClassVar


class Feature:
    """An instance is part of the reference, and is copied with it. So it holds only plain data.

    An operation is a method that is given the driver and the draft. It changes the draft, and gives the request.
    """

    weights: ClassVar = {}  # By the operation's name. Each also runs that often before the faults begin.

    def prepare(self, cluster):
        """Set up what the operations need."""

    def wanted(self, model):
        """Give the content of each object that Hedgerow should keep, by namespace, kind and name."""
        return {}

    def stored(self, cluster):
        """Give the content and the UID of each object that it does keep."""
        return {}

    def check(self, cluster, model):
        """Assert anything else."""
