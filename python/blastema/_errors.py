"""Exceptions and warnings. Their texts are those of the command line."""


class Error(Exception):
    """A file, an argument or a device is not fit for the run."""

    __module__ = "blastema"


class RunError(Error):
    """The run began and then failed, for instance because a state stopped being finite."""

    __module__ = "blastema"


class BlastemaWarning(UserWarning):
    """Something was tolerated that may not be what was meant."""

    __module__ = "blastema"
