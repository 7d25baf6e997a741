"""Every error as JSON with a `message`."""

import logging
from collections.abc import Iterator
from typing import Any

from apiflask import APIFlask, HTTPError
from flask import jsonify
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from segwright_gateway.http.admission import BusyError
from segwright_shared.errors import (
    ConflictError,
    InputError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
    error_message,
    is_disk_full,
)
from segwright_shared.queue.work import breaks_process, process_unfit

RETRY_AFTER_S = 2
STATUSES = {
    NotFoundError: 404,
    ConflictError: 409,
    TooLargeError: 413,
    InputError: 400,
    BusyError: 429,
    UnavailableError: 503,
}

log = logging.getLogger(__name__)


def answer_errors_as_json(app: APIFlask) -> None:
    app.config["VALIDATION_ERROR_STATUS_CODE"] = 400
    app.error_processor(_from_apiflask)
    app.register_error_handler(HTTPException, _from_werkzeug)
    app.register_error_handler(Exception, _from_anywhere)


def _from_apiflask(error: HTTPError) -> tuple[dict[str, object], int, Any]:
    message = " ".join(_faults(error.detail)) or error.message
    return {"message": message}, error.status_code, error.headers


def _faults(detail: object, name: str = "") -> Iterator[str]:
    if isinstance(detail, dict):
        for key, inner in detail.items():
            yield from _faults(inner, key[:40] if isinstance(key, str) else name)
    elif isinstance(detail, list):
        yield from (f"{name}: {text}" for text in detail)


def _from_werkzeug(error: HTTPException) -> ResponseReturnValue:
    headers = [header for header in error.get_headers() if header[0] != "Content-Type"]
    return {"message": error.description}, error.code or 500, headers


def _from_anywhere(error: Exception) -> ResponseReturnValue:
    if breaks_process(error):
        log.error("CUDA failed, so the gateway restarts.", exc_info=error)
        response = jsonify(message="The GPU failed, and the gateway restarts. Try again shortly.")
        response.call_on_close(process_unfit.set)
        return response, 503, {"Retry-After": str(RETRY_AFTER_S)}
    status = next((code for kind, code in STATUSES.items() if isinstance(error, kind)), 500)
    if is_disk_full(error):
        status = 507
    if status == 500:
        log.error("A request failed.", exc_info=error)
    headers = {"Retry-After": str(RETRY_AFTER_S)} if status in (429, 503) else {}
    return {"message": error_message(error)}, status, headers
