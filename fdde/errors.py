"""The error that users can act on."""


class FddeError(ValueError):
    """Bad input or a missing resource. The message is one line that names the cause; commands print it alone."""
