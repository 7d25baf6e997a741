"""Segmenting while the caller waits."""

import zipfile
from pathlib import Path
from typing import Any

from apiflask import APIBlueprint
from apiflask.fields import String
from apiflask.validators import OneOf
from flask import Response, current_app, send_file

from segwright_gateway.access import allow, current_workspace
from segwright_gateway.admission import turn
from segwright_gateway.openapi import STUDY, describes, files_of, json_of
from segwright_gateway.routes.ordering import Options, take_order
from segwright_gateway.uploads import scratch
from segwright_inference.result import Result
from segwright_shared.models import Models

# What to write for each answer. A zip has the usual formats; "json" alone writes no other file.
ANSWERS = {"nifti": ["nifti"], "json": ["json"], "seg": ["seg"], "png": ["png"], "zip": []}
MEDIA_TYPES = {
    ".gz": "application/gzip",
    ".dcm": "application/dicom",
    ".png": "image/png",
    ".zip": "application/zip",
    ".json": "application/json",
}

blueprint = APIBlueprint("segment", __name__, url_prefix="/v1")


class SegmentOptions(Options):
    format = String(load_default="nifti", validate=OneOf(list(ANSWERS)))


@blueprint.post("/models/<model>/segment")
@allow("segment")
@describes(files_of(*MEDIA_TYPES.values()) | json_of(Result), body=STUDY)
@blueprint.input(SegmentOptions, location="query", arg_name="options", unknown="raise")
def segment(model: str, options: dict[str, Any]) -> Response:
    """Segment a study

    Answers with the mask as .nii.gz, or with the `format` asked for; a cine's SEGs come as a zip.
    The header Segwright-Warnings lists the codes of any warnings, and Segwright-Model the version.
    """
    answer = options["format"]
    with scratch() as folder:
        order = take_order(model, options, ANSWERS[answer], folder / "input")
        with turn():
            result = order.carry_out(Models(current_workspace()), folder / "input", folder / "out")
        response = download(_answer_file(answer, result, folder / "out"))
    current_app.extensions["metrics"].count_stages(result.seconds)
    response.headers["Segwright-Model"] = result.model
    if result.warnings:
        codes = dict.fromkeys(warning.code for warning in result.warnings)
        response.headers["Segwright-Warnings"] = ", ".join(codes)
    return response


def download(path: Path) -> Response:
    """The file is opened here, so that it can be deleted before it has been sent."""
    media_type = MEDIA_TYPES.get(path.suffix, "application/octet-stream")
    response = send_file(path.open("rb"), media_type, as_attachment=True, download_name=path.name)
    response.content_length = path.stat().st_size
    response.headers["Cache-Control"] = "no-store"
    return response


def _answer_file(answer: str, result: Result, out: Path) -> Path:
    if answer == "json":
        return out / "result.json"
    if answer != "zip" and len(result.files) == 1:
        return out / result.files[0]
    with zipfile.ZipFile(out / "result.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in (*result.files, "result.json"):
            archive.write(out / name, name)
    return out / "result.zip"
