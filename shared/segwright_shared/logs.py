"""Services log one JSON object a line, with the id of the request or work at hand."""

import json
import logging
import re
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import cast

from segwright_shared.errors import error_message
from segwright_shared.settings import Settings

current_id: ContextVar[str | None] = ContextVar("current_id", default=None)

# These quote the contents of files and associations, and so patients' details.
SILENCED = ("pydicom", "pynetdicom", "highdicom", "dicomweb_client", "nibabel", "py.warnings")


class JsonFormatter(logging.Formatter):
    """`extra={"fields": {...}}` adds fields. Of an exception, only our own text is kept."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "id": current_id.get(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            line["error"] = error_message(error)
            line["frames"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return json.dumps(line, default=str)


@contextmanager
def quiet_pydicom() -> Iterator[None]:
    """Hide pydicom's complaints, which quote names and dates, and leave the host's settings alone.

    `warnings.catch_warnings` is not safe in threads, so each call adds and removes its own filter.
    """
    ignore = ("ignore", None, Warning, re.compile("pydicom"), 0)
    filters, logger, drop = (
        cast(list, warnings.filters),
        logging.getLogger("pydicom"),
        lambda _: False,
    )
    filters.insert(0, ignore)
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)
        filters.remove(ignore)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=Settings().log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("celery").setLevel(logging.WARNING)
    for name in SILENCED:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    # pydicom sets its level anew when it is imported, which may be later.
    handler.addFilter(lambda record: not record.name.startswith(SILENCED))
