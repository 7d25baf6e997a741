"""What a caller asks to have segmented, and running it: at once, or as a job."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from segwright_gateway.http.uploads import Upload
from segwright_inference.measurements.vitals import FROM_HEADER, Vitals
from segwright_inference.outputs.formats import usual_formats
from segwright_inference.outputs.writing import write_outputs
from segwright_inference.pipeline import segment_files
from segwright_inference.prior import with_prior
from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation
from segwright_shared.channels import Channel
from segwright_shared.errors import InputError
from segwright_shared.io.channel_matching import channel_hint
from segwright_shared.io.inputs import Input
from segwright_shared.io.voxels import HEADER_SUFFIXES, VOXEL_SUFFIXES, stem_of
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.records import FrozenRecord

PLAIN_FIELD = re.compile(r"((file|image|input|upload|dicom|data)s?[\W\d_]*)?", re.IGNORECASE)


class RequestInput(FrozenRecord):
    """`path` is relative to the folder of the request's files; "." is all of it."""

    path: str = "."
    channel: str | None = None

    def among(self, files: Path) -> Input:
        return Input(files / self.path, self.channel)


class SegmentationRequest(FrozenRecord):
    """`model` is `name:version`. Without `formats`, the usual ones for the input are written."""

    model: str
    inputs: tuple[RequestInput, ...] = (RequestInput(),)
    formats: tuple[str, ...] = ()
    crf: bool | None = None
    series: tuple[str, ...] = ()
    vitals: Vitals = FROM_HEADER
    prior: tuple[RequestInput, ...] = ()

    def inputs_in(self, files: Path) -> list[Input]:
        return [each.among(files) for each in self.inputs]

    def run(self, models: ModelRegistry, files: Path, out: Path) -> Result:
        return self.write(self.segment(models, files), out)

    def segment(self, models: ModelRegistry, files: Path) -> Segmentation:
        return segment_files(
            self.inputs_in(files),
            models.get(self.model),
            series=self.series,
            crf=self.crf,
            formats=self.formats,
            prior=[each.among(files) for each in self.prior],
        )

    def compared(self, corrected: Segmentation, models: ModelRegistry, files: Path) -> Segmentation:
        """With the prior scan, if the request has one, as the model's own mask was."""
        if not (prior := [each.among(files) for each in self.prior]):
            return corrected
        return with_prior(corrected, segment_files(prior, models.get(self.model), crf=self.crf))

    def write(self, segmentation: Segmentation, out: Path) -> Result:
        out.mkdir()
        assert segmentation.card
        study, (first, *_) = segmentation.study, segmentation.card.method.preprocessing.channels
        series = {use.uid for use in study.series if use.channel == first.name}
        formats = self.formats or usual_formats(study.is_dicom, spans_series=len(series) > 1)
        return write_outputs(segmentation, out, formats, self.vitals)


def inputs_from_uploads(
    uploads: Sequence[Upload], channels: Sequence[Channel], noun: str = "files"
) -> tuple[RequestInput, ...]:
    """Make inputs of uploads: one each, or a folder where there are more than could be volumes."""
    voxels = _voxel_files(uploads)
    uploads = [upload for upload in uploads if upload not in voxels.values()]
    groups, fields = defaultdict(list), len({upload.field for upload in uploads})
    for upload in uploads:
        groups[_channel(upload, fields, channels)].append(upload)
    inputs = []
    for number, (channel, group) in enumerate(groups.items(), 1):
        together = len(group) > (1 if channel else len(channels))
        folder = f"{noun}-{number}" if together else "."
        names = [_move(upload, voxels.get(upload), folder, channels) for upload in group]
        paths = [folder] if together else names
        inputs += [RequestInput(path=path, channel=channel) for path in paths]
    return tuple(inputs)


def without_prior(uploads: Sequence[Upload]) -> tuple[list[Upload], list[Upload]]:
    """The study's uploads, and those in the fields `prior` and `prior.CHANNEL`, as of a study."""
    own, earlier = [], []
    for upload in uploads:
        first, _, channel = (upload.field or "").partition(".")
        if first.casefold() == "prior":
            earlier.append(replace(upload, field=channel))
        else:
            own.append(upload)
    if not own:
        raise InputError("The request holds a prior scan, but no scan to compare with it.")
    return own, earlier


def _channel(upload: Upload, fields: int, channels: Sequence[Channel]) -> str | None:
    field, names = upload.field or "", [channel.name for channel in channels]
    for name in names:
        if field.casefold() == name.casefold():
            return name
    # A field such as T2 must not quietly stand in for the model's T1.
    if len(channels) > 1 and fields > 1 and not PLAIN_FIELD.fullmatch(field):
        raise InputError(
            f"The field of {upload.path.name} is not one of the model's channels. "
            f"Call it {', '.join(names)} or file."
        )
    return None


def _voxel_files(uploads: Sequence[Upload]) -> dict[Upload, Upload]:
    """For each header, such as `scan.mhd`, the upload of its name that holds its voxels."""

    def by_stem(suffixes: Sequence[str]) -> dict[tuple[str | None, str], Upload]:
        names = {upload: (upload.filename or "").lower() for upload in uploads}
        stems = {x: stem_of(name, suffixes) for x, name in names.items()}
        return {(x.field, stem): x for x, stem in stems.items() if stem != names[x]}

    voxels = by_stem(VOXEL_SUFFIXES)
    return {x: voxels[key] for key, x in by_stem(HEADER_SUFFIXES).items() if key in voxels}


def _move(upload: Upload, voxels: Upload | None, folder: str, channels: Sequence[Channel]) -> str:
    """A caller's file name can hold a patient's, so only what it says of the channel is kept."""
    file_name = (upload.filename or "").rpartition("/")[2][-255:]
    name = upload.path.name + channel_hint(file_name, channels)
    target = upload.path.parent / folder / name
    target.parent.mkdir(exist_ok=True)
    if voxels:
        voxels.path.rename(f"{target}{VOXEL_SUFFIXES[0]}")
        name += HEADER_SUFFIXES[0]
    upload.path.rename(target.with_name(name))
    return name
