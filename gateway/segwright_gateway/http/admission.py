"""Limits on concurrent requests, so that overload is refused and memory is bounded."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from flask import current_app

from segwright_shared.errors import UnavailableError
from segwright_shared.settings import Settings


class BusyError(UnavailableError):
    """There is more work than the gateway takes: a 429."""


class Admission:
    """A request takes one slot before its upload is read, and another to hold voxels."""

    def __init__(self, settings: Settings) -> None:
        self.size = settings.max_running_requests + settings.max_waiting_requests
        self.request_slots = threading.Semaphore(self.size)
        self.compute_slots = threading.Semaphore(settings.max_running_requests)


@contextmanager
def request_slot() -> Iterator[None]:
    request_slots = current_app.extensions["admission"].request_slots
    if not request_slots.acquire(blocking=False):
        raise BusyError("The gateway has all the requests that it can take. Try again shortly.")
    try:
        yield
    finally:
        request_slots.release()


def compute_slot() -> AbstractContextManager[object]:
    return current_app.extensions["admission"].compute_slots
