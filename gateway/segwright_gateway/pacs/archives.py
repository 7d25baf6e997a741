"""Talking to a configured archive: results go by STOW-RS or C-STORE, studies come by WADO-RS."""

import json
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pydicom
import requests
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from segwright_gateway.disk import check_fits, room_bytes
from segwright_gateway.pacs.settings import Archive, PacsSettings
from segwright_shared.errors import InputError, NotFoundError, UnavailableError
from segwright_shared.input_limits import check_files
from segwright_shared.workspace.paths import Workspace

TIMEOUT_S = 30
FILES_PER_REQUEST = 20
# A report cites the SEGs, and both matter more than pictures.
FIRST_MODALITIES = ("SEG", "SR")
STORED_SEQUENCE, FAILED_SEQUENCE = "00081199", "00081198"
INSTANCE_UID, FAILURE_REASON = "00081155", "00081197"
ALREADY_STORED = (0x0111, 45070)  # The standard's "duplicate SOP instance", and Azure's.


class Instance(NamedTuple):
    path: Path
    sop_class: UID
    uid: str


Outcomes = Iterator[tuple[Instance, str | None]]
"""Each instance, with the reason if the archive does not have it now."""


def send(files: Sequence[Path], archive: Archive, ae_title: str) -> Iterator[Path]:
    """Yields each file once the archive has it, and at the end raises if it refused any.

    A refused object holds up no other. An archive that does not answer raises at once.
    """
    refusals = []
    for batch in _batches(files):
        outcomes = _stow(batch, archive) if archive.url else _store(batch, archive, ae_title)
        for instance, reason in outcomes:
            if reason:
                refusals.append(f"{instance.sop_class.name}: {reason}")
            else:
                yield instance.path
    if refusals:
        raise UnavailableError(f"The archive refused {len(refusals)} object(s). {refusals[0]}.")


def fetch_study(workspace: Workspace, archive: str | None, study_uid: str, folder: Path) -> None:
    """`archive` is a name in pacs.yaml, and may be left out where only one has a URL."""
    from dicomweb_client import DICOMwebClient

    known = {name: each for name, each in PacsSettings.of(workspace).archives.items() if each.url}
    name = archive or (min(known) if len(known) == 1 else "")
    if name not in known:
        raise InputError(
            f"archive: Name one with a url in pacs.yaml. There is {', '.join(known) or 'none'}."
        )
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)+", study_uid) or len(study_uid) > 64:
        raise InputError("study: Must be a Study Instance UID.")
    count = size_bytes = 0
    room = room_bytes(workspace)
    with _session(known[name]) as session:
        client = DICOMwebClient(str(known[name].url).rstrip("/"), session, timeout=TIMEOUT_S)
        client.set_http_retry_params(retry=False)
        for count, dataset in enumerate(
            client.iter_study(study_uid, (("application/dicom", "*"),)), 1
        ):
            dataset.save_as(path := folder / f"image-{count}")
            size_bytes += path.stat().st_size
            check_files(count, size_bytes, "The study")
            check_fits(size_bytes, room)
    if not count:
        raise NotFoundError("The archive has no such study.")


def _batches(files: Sequence[Path]) -> Iterator[list[Instance]]:
    """Each of one SOP class, since some archives refuse a whole request for one object."""
    headers = {file: pydicom.dcmread(file, stop_before_pixels=True) for file in files}
    order = [*FIRST_MODALITIES, *(header.Modality for header in headers.values())]
    instances = (
        Instance(file, headers[file].SOPClassUID, headers[file].SOPInstanceUID)
        for file in sorted(files, key=lambda file: (order.index(headers[file].Modality), file))
    )
    for _, group in groupby(instances, lambda instance: instance.sop_class):
        alike = list(group)
        for start in range(0, len(alike), FILES_PER_REQUEST):
            yield alike[start : start + FILES_PER_REQUEST]


def _stow(batch: list[Instance], archive: Archive) -> Outcomes:
    """dicomweb-client would hide each instance's outcome in a 409, and in some 202s."""
    boundary = uuid.uuid4().hex
    start = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    parts = [start + instance.path.read_bytes() + b"\r\n" for instance in batch]
    headers = {
        "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
        "Accept": "application/dicom+json",
    }
    with _session(archive) as session:
        answer = session.post(
            f"{str(archive.url).rstrip('/')}/studies",
            data=b"".join([*parts, f"--{boundary}--\r\n".encode()]),
            headers=headers,
            timeout=TIMEOUT_S,
        )
        if answer.status_code not in (400, 409, 413, 415, 422):  # Those are about the objects.
            answer.raise_for_status()
    try:
        stored = {uid for uid, _ in _items(answer.content, STORED_SEQUENCE)}
        failed = dict(_items(answer.content, FAILED_SEQUENCE))
    except ValueError, LookupError, TypeError, AttributeError, ElementTree.ParseError:
        stored, failed = set(), {}
    for instance in batch:
        if instance.uid in failed:
            yield instance, _reason(failed[instance.uid])
        else:
            unknown = f"its answer, a {answer.status_code}, does not list the object"
            yield instance, None if instance.uid in stored else unknown


def _items(answer: bytes, sequence: str) -> Iterator[tuple[str, int]]:
    """The UID and failure reason of each item of a sequence, in DICOM's JSON or XML."""
    tags = INSTANCE_UID, FAILURE_REASON
    if answer.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<"):
        path = "{{*}}DicomAttribute[@tag='{}']/{{*}}{}".format
        items = ElementTree.fromstring(answer).findall(path(sequence, "Item"))
        rows = [[item.findtext(path(tag, "Value")) for tag in tags] for item in items]
    else:
        dataset = json.loads(answer)
        dataset = dataset[0] if isinstance(dataset, list) else dataset
        items = dataset.get(sequence, {}).get("Value", [])
        rows = [[item.get(tag, {}).get("Value", [None])[0] for tag in tags] for item in items]
    return ((str(uid).strip("\0 "), int(reason or 0)) for uid, reason in rows)


def _store(batch: list[Instance], archive: Archive, ae_title: str) -> Outcomes:
    from pynetdicom import AE
    from pynetdicom.status import code_to_category

    assert archive.host and archive.port and archive.ae_title
    entity = AE(ae_title)
    entity.connection_timeout = entity.acse_timeout = entity.dimse_timeout = TIMEOUT_S
    syntaxes = [ExplicitVRLittleEndian, ImplicitVRLittleEndian]
    entity.add_requested_context(batch[0].sop_class, syntaxes)
    association = entity.associate(archive.host, archive.port, ae_title=archive.ae_title)
    if association.rejected_contexts:
        yield from ((instance, "it takes none. Change `formats`") for instance in batch)
        return
    try:
        for instance in batch:
            answer = association.is_established and association.send_c_store(instance.path)
            if not answer:
                raise UnavailableError("The archive does not answer, or rejects the association.")
            is_stored = code_to_category(answer.Status) in ("Success", "Warning")
            yield instance, None if is_stored else _reason(answer.Status)
    finally:
        association.release()


def _reason(status: int) -> str | None:
    return None if status in ALREADY_STORED else f"status {status:04X}"


@contextmanager
def _session(archive: Archive) -> Iterator[requests.Session]:
    """Its errors become ours, since theirs quote the URL. It follows no redirect."""
    with requests.Session() as session:
        session.max_redirects = 0
        if archive.user:
            session.auth = (archive.user, archive.secret or "")
        elif archive.secret:
            session.headers["Authorization"] = f"Bearer {archive.secret}"
        try:
            yield session
        except requests.HTTPError as error:
            status = error.response.status_code if error.response is not None else "an error"
            if status == 404 and error.request is not None and error.request.method == "GET":
                raise NotFoundError("The archive has no such study.") from None
            raise UnavailableError(f"The archive answered with {status}.") from None
        except requests.RequestException, ValueError:
            raise UnavailableError("The archive does not answer as DICOMweb does.") from None
