"""The query and body of the segment and job routes, as a `SegmentationRequest`."""

from pathlib import Path
from typing import Any

from apiflask import Schema
from apiflask.fields import Boolean, Float, List, String
from flask import request

from segwright_gateway import audit
from segwright_gateway.http.access import current_workspace
from segwright_gateway.http.uploads import Upload, receive
from segwright_gateway.jobs.naming import label_of_files
from segwright_gateway.jobs.request import (
    RequestInput,
    SegmentationRequest,
    inputs_from_uploads,
    without_prior,
)
from segwright_gateway.pacs import fetch_study
from segwright_inference.measurements.vitals import RANGES, Vitals
from segwright_shared.errors import InputError
from segwright_shared.io.contents import is_dicom
from segwright_shared.models.registry import ModelRegistry


class Options(Schema):
    crf = Boolean(metadata={"description": "Overrides the model's own choice."})
    series = List(String(), metadata={"description": "Series numbers or UIDs to use."})
    height_cm = Float(metadata={"description": "In place of the header's, for indexed values."})
    weight_kg = Float(metadata={"description": "In place of the header's, for indexed values."})
    bsa_m2 = Float(metadata={"description": "The body surface area, in place of those two."})
    heart_rate_bpm = Float(metadata={"description": "In place of the header's."})
    study = String(metadata={"description": "A study's UID, to fetch in place of a body."})
    archive = String(metadata={"description": "The configured archive that holds that study."})


def receive_request(
    model: str, options: dict[str, Any], formats: list[str], files: Path
) -> tuple[SegmentationRequest, str]:
    """Find the model, then put the request's study into the folder `files`. Gives its label too."""
    card = ModelRegistry(current_workspace()).get(model).card
    audit.note(model=card.reference)
    vitals = Vitals(**{name: options.get(name) for name in RANGES})
    channels = card.method.preprocessing.channels
    uploads, earlier = list[Upload](), list[Upload]()
    if "study" in options:
        files.mkdir()
        fetch_study(current_workspace(), options.get("archive"), options["study"], files)
        inputs: tuple[RequestInput, ...] = (RequestInput(),)
    elif "archive" in options:
        raise InputError("Give the `study` to fetch from the archive.")
    else:
        uploads, earlier = without_prior(receive(files))
        if misplaced := {upload.field for upload in uploads} & {"crf", "series", "format", *RANGES}:
            raise InputError(f"Give `{misplaced.pop()}` in the query, not as a field of the form.")
        if request.mimetype == "multipart/related" and len(uploads) > 1:
            _require_dicom(uploads)
        inputs = inputs_from_uploads(uploads, channels)
    wanted = SegmentationRequest(
        model=card.reference,
        inputs=inputs,
        formats=tuple(formats),
        crf=options.get("crf"),
        series=tuple(listed(options.get("series", []))),
        vitals=vitals,
        prior=inputs_from_uploads(earlier, channels, "prior"),
    )
    return wanted, label_of_files([each.filename for each in uploads if each.filename])


def _require_dicom(uploads: list[Upload]) -> None:
    """A folder may hold stray files, but here one would be a slice that was damaged on the way."""
    for number, upload in enumerate(uploads, 1):
        with upload.path.open("rb") as file:
            if not is_dicom(file.read(132)):
                raise InputError(f"Part {number} of the multipart/related body is not DICOM.")


def listed(values: list[str]) -> list[str]:
    """A parameter may be repeated, or hold a list with commas."""
    return [item.strip() for value in values for item in value.split(",") if item.strip()]
