"""A client for a gateway. Studies go as jobs, so a restart of the gateway loses nothing."""

import os
import re
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests
from requests.auth import HTTPBasicAuth

from segwright.api.form import form_of
from segwright_shared.atomic import staged
from segwright_shared.errors import (
    CancelledError,
    InputError,
    NotFoundError,
    SegwrightError,
    TooLargeError,
    UnavailableError,
)
from segwright_shared.io.inputs import Input
from segwright_shared.settings import Settings

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

PATIENCE_S = 120.0
TIMEOUT_S = (10, 600)
ERRORS = {404: NotFoundError, 413: TooLargeError, 429: UnavailableError, 503: UnavailableError}


class Client:
    """`token` defaults to `SEGWRIGHT_TOKEN`. A busy gateway is tried again for two minutes."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._session = requests.Session()
        if not (token := token or Settings().token):
            raise InputError("The gateway needs a token. Set SEGWRIGHT_TOKEN.")
        self._session.auth = HTTPBasicAuth(b"", token.strip().encode())

    def segment(
        self,
        inputs: Paths,
        model: str,
        out: str | os.PathLike[str] | None = None,
        formats: Collection[str] = ("nifti",),
        crf: bool | None = None,
        series: Sequence[str] = (),
        prior: Paths | None = None,
        **vitals: float,
    ) -> dict[str, Any]:
        """Segment one study, put its files in the folder `out`, and return its result.json.

        `vitals` are `height_cm`, `weight_kg`, `bsa_m2` and `heart_rate_bpm`.
        """
        try:
            job = self.wait(self.submit(inputs, model, formats, crf, series, prior, **vitals))
        except InputError as error:  # The gateway keeps no file's name, so put ours back.
            names = {f"{n}": x.path.name for n, x in enumerate(_fields(inputs, prior), 1)}
            message = re.sub(r"upload-(\d+)(_[\w-]+)?", lambda m: names.get(m[1], m[0]), str(error))
            raise type(error)(message) from None
        if out is not None:
            self.download(job["id"], out)
        return job["result"]

    def submit(
        self,
        inputs: Paths,
        model: str,
        formats: Collection[str] = (),
        crf: bool | None = None,
        series: Sequence[str] = (),
        prior: Paths | None = None,
        **vitals: float,
    ) -> str:
        """Queue one study, and return the job's id. An input is a path or "CHANNEL=path"."""
        route = f"models/{quote(model, safe=':')}"
        self._request("GET", route)  # A wrong name or token should not cost an upload.
        query = {"format": list(formats), "crf": crf, "series": list(series), **vitals}
        with form_of(_fields(inputs, prior)) as form:
            answer = self._request("POST", f"{route}/jobs", form, params=query)
        return answer.json()["id"]

    def job(self, id: str) -> dict[str, Any]:
        return self._request("GET", f"jobs/{quote(id, safe='')}").json()

    def wait(self, id: str) -> dict[str, Any]:
        """The job once it is done. One that failed or was cancelled raises its reason."""
        started, answered = time.monotonic(), time.monotonic()
        while True:
            try:
                job, answered = self.job(id), time.monotonic()
            except UnavailableError:
                if time.monotonic() - answered > PATIENCE_S:
                    raise
            else:
                if job["status"] == "done":
                    return job
                if job["status"] == "failed":
                    raise (InputError if job["refused"] else SegwrightError)(job["error"])
                if job["status"] == "cancelled":
                    raise CancelledError("The job was cancelled.")
            time.sleep(min(0.02 + (time.monotonic() - started) / 20, 2.0))

    def download(self, id: str, out: str | os.PathLike[str]) -> None:
        """Put all of a job's files in the folder `out`, or none."""
        with ExitStack() as stack:
            for name in reversed(self.job(id)["files"]):  # So that result.json appears last.
                draft = stack.enter_context(staged(Path(out) / Path(name).name))
                draft.write_bytes(self._request("GET", f"jobs/{id}/files/{name}").content)

    def cancel(self, id: str) -> dict[str, Any]:
        """Cancel a job, unless it has ended, and return it. Its files are kept."""
        return self._request("POST", f"jobs/{quote(id, safe='')}/cancel").json()

    def delete(self, id: str) -> None:
        """Delete a job with its files, whether or not it has ended."""
        self.cancel(id)
        self._request("DELETE", f"jobs/{quote(id, safe='')}")

    def models(self) -> list[dict[str, Any]]:
        return self._request("GET", "models").json()

    def model(self, model: str) -> dict[str, Any]:
        """The card of `NAME` or `NAME:VERSION`."""
        return self._request("GET", f"models/{quote(model, safe=':')}").json()

    def search(self, dataset: str, name: str, **options: Any) -> dict[str, Any]:
        """Queue a search on one of the gateway's datasets."""
        body = {"dataset": dataset, "name": name, **options}
        return self._request("POST", "searches", json=body).json()

    def searches(self) -> list[dict[str, Any]]:
        return self._request("GET", "searches").json()

    def _request(
        self, method: str, route: str, form: Callable[[], Any] | None = None, **options: Any
    ) -> requests.Response:
        deadline = time.monotonic() + PATIENCE_S
        while True:
            if form:
                body = form()
                options |= {"data": body, "headers": {"Content-Type": body.content_type}}
            try:
                answer = self._session.request(
                    method, f"{self.url}/v1/{route}", timeout=TIMEOUT_S, **options
                )
            except requests.RequestException as error:
                reason = type(error).__name__
                raise UnavailableError(f"{self.url} does not answer ({reason}).") from None
            if answer.ok:
                return answer
            pause = answer.headers.get("Retry-After", "")
            if not pause.isdecimal() or time.monotonic() + int(pause) > deadline:
                raise _error(answer)
            time.sleep(int(pause))


def _error(answer: requests.Response) -> SegwrightError:
    status = answer.status_code
    try:
        message = answer.json()["message"]
    except ValueError, KeyError, TypeError:  # From a proxy, or from something else on that port.
        return UnavailableError(f"The server answered {status}, and not as a gateway does.")
    return ERRORS.get(status, InputError if status < 500 else SegwrightError)(message)


def _fields(inputs: Paths, prior: Paths | None) -> list[Input]:
    """A prior's field is `prior`, or `prior.CHANNEL`."""
    earlier = [
        Input(x.path, f"prior.{x.channel}" if x.channel else "prior") for x in _parsed(prior or [])
    ]
    return _parsed(inputs) + earlier


def _parsed(inputs: Paths) -> list[Input]:
    return list(map(Input.parse, [inputs] if isinstance(inputs, str | os.PathLike) else inputs))
