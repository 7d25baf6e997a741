"""What a user is told about an exception."""

import errno

from segwright_shared.errors import SegwrightError


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def describe(error: BaseException) -> str:
    """Only our own messages are repeated: a library's can quote a patient's details."""
    if isinstance(error, SegwrightError):
        return str(error)
    if is_disk_full(error):
        return "The disk is full. Free some space, and try again."
    if isinstance(error, MemoryError):
        return "There is not enough memory."
    return f"An unexpected {type(error).__name__} occurred. The service's log says where."
