"""Errors whose message is written for the user."""


class SegwrightError(Exception):
    """Something failed, and the message says what. The command exits with 1."""


class InputError(SegwrightError):
    """Input is refused: exit 2 from the command, a 4xx from the gateway."""


class NotFoundError(InputError):
    """No dataset, model, search or job has that name."""


class TooLargeError(InputError):
    """Input is past a stated limit."""


class UnavailableError(SegwrightError):
    """A service that the work needs does not answer; trying later may succeed."""


class CancelledError(SegwrightError):
    """The work was cancelled while it ran."""
