"""Bounds on the work in hand, so that overload is refused and memory stays level."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from flask import current_app

from segwright_shared.errors import UnavailableError
from segwright_shared.settings import Settings


class BusyError(UnavailableError):
    """There is more work than the gateway takes: a 429."""


class Admission:
    """A request takes a `place` before its upload is read, and a `turn` to hold voxels."""

    def __init__(self, settings: Settings) -> None:
        self.size = settings.max_running_requests + settings.max_waiting_requests
        self.places = threading.Semaphore(self.size)
        self.turns = threading.Semaphore(settings.max_running_requests)


@contextmanager
def place() -> Iterator[None]:
    places = current_app.extensions["admission"].places
    if not places.acquire(blocking=False):
        raise BusyError("The gateway has all the requests that it can take. Try again shortly.")
    try:
        yield
    finally:
        places.release()


def turn() -> AbstractContextManager[object]:
    return current_app.extensions["admission"].turns
