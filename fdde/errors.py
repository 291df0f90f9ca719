"""The errors that users are meant to read."""


class FddeError(ValueError):
    """Bad input. The message is one line that names the cause."""


class Interrupted(KeyboardInterrupt):
    """A signal asked the program to stop, and its work was saved first."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number
