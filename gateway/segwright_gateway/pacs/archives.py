"""Talking to a configured archive: results go by STOW-RS or C-STORE, studies come by WADO-RS."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pydicom
import requests
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from segwright_gateway.pacs.settings import Archive, PacsSettings
from segwright_shared.errors import InputError, NotFoundError, UnavailableError
from segwright_shared.limits import check_files
from segwright_shared.workspace.paths import Workspace

if TYPE_CHECKING:
    from dicomweb_client import DICOMwebClient

TIMEOUT_S = 30
FILES_PER_REQUEST = 20


def send(files: Sequence[Path], archive: Archive, ae_title: str) -> None:
    """Raises `UnavailableError` unless the archive has taken every file."""
    for start in range(0, len(files), FILES_PER_REQUEST):
        datasets = [pydicom.dcmread(file) for file in files[start : start + FILES_PER_REQUEST]]
        if not (_stow(datasets, archive) if archive.url else _store(datasets, archive, ae_title)):
            raise UnavailableError("The archive did not store every object.")


def fetch_study(workspace: Workspace, archive: str | None, study_uid: str, folder: Path) -> None:
    """`archive` is a name in pacs.yaml, and may be left out where only one has a URL."""
    known = {name: each for name, each in PacsSettings.of(workspace).archives.items() if each.url}
    name = archive or (min(known) if len(known) == 1 else "")
    if name not in known:
        raise InputError(
            f"archive: Name one with a url in pacs.yaml. There is {', '.join(known) or 'none'}."
        )
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)+", study_uid) or len(study_uid) > 64:
        raise InputError("study: Must be a Study Instance UID.")
    count = size_bytes = 0
    with _client(known[name]) as client:
        for count, dataset in enumerate(
            client.iter_study(study_uid, (("application/dicom", "*"),)), 1
        ):
            dataset.save_as(path := folder / f"image-{count}")
            size_bytes += path.stat().st_size
            check_files(count, size_bytes, "The study")
    if not count:
        raise NotFoundError("The archive has no such study.")


def _stow(datasets: Sequence[pydicom.Dataset], archive: Archive) -> bool:
    with _client(archive) as client:
        return not client.store_instances(datasets).get("FailedSOPSequence")


def _store(datasets: Sequence[pydicom.Dataset], archive: Archive, ae_title: str) -> bool:
    from pynetdicom import AE
    from pynetdicom.status import code_to_category

    assert archive.host and archive.port and archive.ae_title
    entity = AE(ae_title)
    entity.connection_timeout = entity.acse_timeout = entity.dimse_timeout = TIMEOUT_S
    classes = {dataset.SOPClassUID for dataset in datasets}
    for sop_class in classes:
        entity.add_requested_context(sop_class, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
    association = entity.associate(archive.host, archive.port, ae_title=archive.ae_title)
    if not association.is_established:
        raise UnavailableError("The archive does not answer, or rejects the association.")
    try:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        answers = [association.send_c_store(d) for d in datasets if d.SOPClassUID in accepted]
    finally:
        association.release()
    if refused := classes - accepted:
        raise UnavailableError(f"The archive does not take {min(refused).name}. Change `formats`.")
    return all(a and code_to_category(a.Status) in ("Success", "Warning") for a in answers)


@contextmanager
def _client(archive: Archive) -> Iterator["DICOMwebClient"]:
    """Its errors become ours, since theirs quote the URL. It follows no redirect."""
    from dicomweb_client import DICOMwebClient

    with requests.Session() as session:
        session.max_redirects = 0
        if archive.user:
            session.auth = (archive.user, archive.secret or "")
        elif archive.secret:
            session.headers["Authorization"] = f"Bearer {archive.secret}"
        client = DICOMwebClient(str(archive.url).rstrip("/"), session, timeout=TIMEOUT_S)
        client.set_http_retry_params(retry=False)
        try:
            yield client
        except requests.HTTPError as error:
            status = error.response.status_code if error.response is not None else "an error"
            if status == 404 and error.request is not None and error.request.method == "GET":
                raise NotFoundError("The archive has no such study.") from None
            raise UnavailableError(f"The archive answered with {status}.") from None
        except (requests.RequestException, ValueError):
            raise UnavailableError("The archive does not answer as DICOMweb does.") from None
