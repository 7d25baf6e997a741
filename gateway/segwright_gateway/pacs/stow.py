"""STOW-RS: studies sent by DICOMweb."""

from apiflask import APIBlueprint, HTTPError
from flask import Response, request
from pydicom import Dataset

from segwright_gateway import audit
from segwright_gateway.http.access import allow, caller, current_workspace
from segwright_gateway.http.openapi import documented, files_of
from segwright_gateway.http.uploads import Upload, receive, scratch
from segwright_gateway.pacs.inbox import Inbox, Received
from segwright_shared.errors import InputError

BODY, ANSWER = 'multipart/related; type="application/dicom"', "application/dicom+json"
CANNOT_UNDERSTAND, OTHER_STUDY = 0xC000, 0xA900

blueprint = APIBlueprint("pacs", __name__, url_prefix="/dicom-web")


@blueprint.post("/studies")
@allow("segment")
@documented(files_of(ANSWER), body=files_of(BODY))
def store() -> Response:
    """Store instances (STOW-RS)

    Once a study has gone quiet it becomes a job, by the rules in pacs.yaml.
    The answer is 200 if every instance was stored, 202 if some were, and 409 if none.
    """
    return _store_all(None)


@blueprint.post("/studies/<study>")
@allow("segment")
@documented(files_of(ANSWER), body=files_of(BODY))
def store_in_study(study: str) -> Response:
    """Store instances of one study (STOW-RS)"""
    return _store_all(study)


def _store_all(study_uid: str | None) -> Response:
    kind = request.mimetype_params.get("type", "application/dicom").lower()
    if (request.mimetype, kind) != ("multipart/related", "application/dicom"):
        raise HTTPError(415, f"Send the instances as {BODY}.")
    with scratch() as folder:
        items = [_store(upload, study_uid) for upload in receive(folder)]
    answer = Dataset()
    answer.RetrieveURL = ""
    answer.ReferencedSOPSequence = stored = [item for item in items if "FailureReason" not in item]
    if failed := [item for item in items if "FailureReason" in item]:
        answer.FailedSOPSequence = failed
    audit.note(stored=len(stored), failed=len(failed))
    status = 200 if not failed else 202 if stored else 409
    return Response(answer.to_json(), status, content_type=ANSWER)


def _store(upload: Upload, study_uid: str | None) -> Dataset:
    item = Dataset()
    try:
        received = Received.read(upload.path)
    except InputError:
        item.FailureReason = CANNOT_UNDERSTAND
        return item
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = received.sop_class, received.uid
    if study_uid in (None, received.study_uid):
        Inbox(current_workspace()).store(received, caller().name, caller().id)
    else:
        item.FailureReason = OTHER_STUDY
    return item
