"""Loops that run beside the requests."""

import logging
import threading
import time
from collections.abc import Callable

RESTART_PAUSE_S = 5.0
log = logging.getLogger(__name__)


def keep_running(loop: Callable[[], None]) -> threading.Thread:
    """Run `loop` in a thread until it returns, starting it again whenever it raises."""

    def run() -> None:
        while True:
            try:
                return loop()
            except Exception:
                log.exception("A background loop failed; restarting it.")
                time.sleep(RESTART_PAUSE_S)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread
