"""A request's query and body as an order. The segment and job routes take the same input."""

from pathlib import Path
from typing import Any

from apiflask import Schema
from apiflask.fields import Boolean, List, String
from flask import request

from segwright_gateway import audit
from segwright_gateway.access import current_workspace
from segwright_gateway.order import Order, OrderedInput, arrange
from segwright_gateway.pacs import fetch_study
from segwright_gateway.uploads import Upload, receive
from segwright_shared.contents import is_dicom
from segwright_shared.errors import InputError
from segwright_shared.models import Models


class Options(Schema):
    crf = Boolean(metadata={"description": "Overrides the model's own choice."})
    series = List(String(), metadata={"description": "Series numbers or UIDs to use."})
    study = String(metadata={"description": "A study's UID, to fetch in place of a body."})
    archive = String(metadata={"description": "The configured archive that holds that study."})


def take_order(model: str, options: dict[str, Any], formats: list[str], files: Path) -> Order:
    """Find the model, then put the request's study into the folder `files`."""
    card = Models(current_workspace()).get(model).card
    audit.note(model=card.reference)
    if "study" in options:
        files.mkdir()
        fetch_study(current_workspace(), options.get("archive"), options["study"], files)
        inputs: tuple[OrderedInput, ...] = (OrderedInput(),)
    elif "archive" in options:
        raise InputError("Give the `study` to fetch from the archive.")
    else:
        channels = [channel.name for channel in card.method.preprocessing.channels]
        uploads = receive(files)
        if misplaced := {upload.field for upload in uploads} & {"crf", "series", "format"}:
            raise InputError(f"Give `{misplaced.pop()}` in the query, not as a field of the form.")
        if request.mimetype == "multipart/related" and len(uploads) > 1:
            _require_dicom(uploads)
        inputs = arrange(uploads, channels)
    return Order(
        model=card.reference,
        inputs=inputs,
        formats=tuple(formats),
        crf=options.get("crf"),
        series=tuple(listed(options.get("series", []))),
    )


def _require_dicom(uploads: list[Upload]) -> None:
    """A folder may hold stray files, but here one would be a slice that was damaged on the way."""
    for number, upload in enumerate(uploads, 1):
        with upload.path.open("rb") as file:
            if not is_dicom(file.read(132)):
                raise InputError(f"Part {number} of the multipart/related body is not DICOM.")


def listed(values: list[str]) -> list[str]:
    """A parameter may be repeated, or hold a list with commas."""
    return [item.strip() for value in values for item in value.split(",") if item.strip()]
