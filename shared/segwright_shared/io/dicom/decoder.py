"""JPEG pixels are decoded in a child process, which is kept for the next file.

On a damaged stream the native decoders can abort, crash or take gigabytes, and that must not end
a gateway that is serving others.
"""

import io
import os
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import IO

import numpy as np

BASE_BYTES, BYTES_PER_PIXEL = 2**29, 16
BASE_S, PIXELS_PER_S = 10, 10**6

_turn = threading.Lock()


def decode_apart(content: bytes, pixels: int) -> np.ndarray:
    """The `pixels` values of a DICOM file. Raises `EOFError` or `OSError` if the child ends."""
    with _turn:
        if _child().poll() is not None:
            _child.cache_clear()
        child = _child()
        assert child.stdin and child.stdout
        try:
            _send(child.stdin, str(pixels).encode())
            _send(child.stdin, content)
            answer = _receive(child.stdout)
        except BaseException:
            child.kill()
            child.communicate()
            raise
    return np.load(io.BytesIO(answer))


@cache
def _child() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.writelines((len(message).to_bytes(8), message))
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    if len(size := pipe.read(8)) < 8:
        raise EOFError
    return pipe.read(int.from_bytes(size))


def _serve() -> None:
    """Answer each file with its pixels, or with nothing, until the parent closes the pipe."""
    import psutil
    import pydicom

    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # GDCM prints its complaints.
    idle_bytes = psutil.Process().memory_info().vms
    _, most_bytes = resource.getrlimit(resource.RLIMIT_AS)
    while True:
        resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))
        pixels, content = int(_receive(sys.stdin.buffer)), _receive(sys.stdin.buffer)
        room_bytes = BASE_BYTES + 4 * len(content) + BYTES_PER_PIXEL * pixels
        with suppress(ValueError):  # A tighter limit is in force already.
            resource.setrlimit(resource.RLIMIT_AS, (idle_bytes + room_bytes, most_bytes))
        signal.setitimer(signal.ITIMER_PROF, BASE_S + pixels / PIXELS_PER_S)
        answer = io.BytesIO()
        with suppress(Exception):
            np.save(answer, pydicom.dcmread(io.BytesIO(content), force=True).pixel_array)
        _send(answers, answer.getvalue())


if __name__ == "__main__":
    _serve()
