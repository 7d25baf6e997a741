"""Segmenting while the caller waits."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apiflask import APIBlueprint
from apiflask.fields import String
from apiflask.validators import OneOf
from flask import Response, current_app, send_file

from segwright_gateway.http.access import allow, current_workspace
from segwright_gateway.http.admission import compute_slot
from segwright_gateway.http.openapi import STUDY, documented, files_of, json_of
from segwright_gateway.http.uploads import scratch
from segwright_gateway.routes.receiving import Options, receive_request
from segwright_inference.outputs.formats import FORMATS
from segwright_inference.result import Result
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import RESULT

MEDIA_TYPES = {
    ".gz": "application/gzip",
    ".dcm": "application/dicom",
    ".png": "image/png",
    ".zip": "application/zip",
    ".json": "application/json",
    ".csv": "text/csv",
}

blueprint = APIBlueprint("segment", __name__, url_prefix="/v1")


class SegmentOptions(Options):
    format = String(load_default="nifti", validate=OneOf([*FORMATS, "zip"]))


@blueprint.post("/models/<model>/segment")
@allow("segment")
@documented(files_of(*MEDIA_TYPES.values()) | json_of(Result), body=STUDY)
@blueprint.input(SegmentOptions, location="query", arg_name="options", unknown="raise")
def segment(model: str, options: dict[str, Any]) -> Response:
    """Segment a study

    Answers with the mask as .nii.gz, or with the `format` asked for; several files come as a zip.
    The header Segwright-Warnings lists the codes of any warnings, and Segwright-Model the version.
    Segwright-Review is true or false, and Segwright-Expected-Dice is given where it is known.
    """
    answer = options["format"]
    with scratch() as folder:
        formats = [] if answer == "zip" else [answer]  # A zip holds the usual formats.
        request, _ = receive_request(model, options, formats, folder / "input")
        with compute_slot():
            result = request.run(
                ModelRegistry(current_workspace()), folder / "input", folder / "out"
            )
        response = download(_answer_file(answer, result, folder / "out"))
    current_app.extensions["metrics"].count_stages(result.seconds)
    response.headers["Segwright-Model"] = result.maker
    response.headers["Segwright-Review"] = str(result.quality.review).lower()
    if result.quality.expected_dice is not None:
        response.headers["Segwright-Expected-Dice"] = str(result.quality.expected_dice)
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
        return out / RESULT
    if answer != "zip" and len(result.files) == 1:
        return out / result.files[0]
    return zipped({name: out / name for name in (*result.files, RESULT)}, out)


def zipped(files: Mapping[str, Path], folder: Path) -> Path:
    path = folder / "result.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, file in files.items():
            archive.write(file, name)
    return path
