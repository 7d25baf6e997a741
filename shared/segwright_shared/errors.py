"""Errors whose message is written for the user."""

import errno

from segwright_shared.gpus import is_cuda_failure


class SegwrightError(Exception):
    """Something failed, and the message says what. The command exits with 1."""


class InputError(SegwrightError):
    """Input is refused: exit 2 from the command, a 4xx from the gateway."""


class NotFoundError(InputError):
    """No dataset, model, search or job has that name."""


class ConflictError(InputError):
    """Someone else has changed what the caller meant to change."""


class TooLargeError(InputError):
    """Input is past a stated limit."""


class UnavailableError(SegwrightError):
    """A service that the work needs does not answer; trying later may succeed."""


class CancelledError(SegwrightError):
    """The work was cancelled while it ran."""


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def error_message(error: BaseException) -> str:
    """Only our own messages are repeated: a library's can quote a patient's details."""
    if isinstance(error, SegwrightError):
        return str(error)
    if is_disk_full(error):
        return "The disk is full. Free some space, and try again."
    if isinstance(error, MemoryError):
        return "There is not enough memory."
    if is_cuda_failure(error):
        return "CUDA failed on the GPU. Check it with `segwright doctor` and nvidia-smi."
    return f"An unexpected {type(error).__name__} occurred. The service's log says where."
