"""What the library raises."""


class InvalidInput(ValueError):
    """A setting, offer or observation that cannot be used. The message names the field and the remedy."""


class UnknownSnapshotFormat(ValueError):
    """A snapshot written by a later version. It is not damaged and must not be replaced."""
