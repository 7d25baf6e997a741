"""What a caller asks to have segmented, and carrying it out: the same for a request and a job."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from segwright_gateway.uploads import Upload
from segwright_inference.outputs import write_outputs
from segwright_inference.pipeline import segment_files
from segwright_inference.result import Result
from segwright_shared.contrasts import contrast_named
from segwright_shared.errors import InputError
from segwright_shared.inputs import Input
from segwright_shared.models import Models
from segwright_shared.records import Model

USUAL_FORMATS = ("nifti", "png")
USUAL_DICOM_FORMATS = (*USUAL_FORMATS, "seg", "sr")
PLAIN_FIELD = re.compile(r"((file|image|input|upload|dicom|data)s?[\W\d_]*)?", re.IGNORECASE)


class OrderedInput(Model):
    """`path` is relative to the folder of the order's files; "." is all of it."""

    path: str = "."
    channel: str | None = None


class Order(Model):
    """`model` is `name:version`. Without `formats`, the usual ones for the input are written."""

    model: str
    inputs: tuple[OrderedInput, ...] = (OrderedInput(),)
    formats: tuple[str, ...] = ()
    crf: bool | None = None
    series: tuple[str, ...] = ()

    def inputs_in(self, files: Path) -> list[Input]:
        return [Input(files / each.path, each.channel) for each in self.inputs]

    def carry_out(self, models: Models, files: Path, out: Path) -> Result:
        segmentation = segment_files(
            self.inputs_in(files),
            models.get(self.model),
            series=self.series,
            crf=self.crf,
            formats=self.formats,
        )
        is_dicom = segmentation.study.channels[0].source is not None
        out.mkdir()
        usual = USUAL_DICOM_FORMATS if is_dicom else USUAL_FORMATS
        return write_outputs(segmentation, out, self.formats or usual)


def arrange(uploads: Sequence[Upload], channels: Sequence[str]) -> tuple[OrderedInput, ...]:
    """Make inputs of uploads: one each, or a folder where there are more than could be volumes."""
    groups, fields = defaultdict(list), len({upload.field for upload in uploads})
    for upload in uploads:
        groups[_channel(upload, fields, channels)].append(upload)
    inputs = []
    for number, (channel, group) in enumerate(groups.items(), 1):
        together = len(group) > (1 if channel else len(channels))
        folder = f"files-{number}" if together else "."
        names = [_move(upload, folder, channels) for upload in group]
        paths = [folder] if together else names
        inputs += [OrderedInput(path=path, channel=channel) for path in paths]
    return tuple(inputs)


def _channel(upload: Upload, fields: int, channels: Sequence[str]) -> str | None:
    field = upload.field or ""
    for channel in channels:
        if field.casefold() == channel.casefold():
            return channel
    # A field such as T2 must not quietly stand in for the model's T1.
    if len(channels) > 1 and fields > 1 and not PLAIN_FIELD.fullmatch(field):
        raise InputError(
            f"The field of {upload.path.name} is not one of the model's channels. "
            f"Call it {', '.join(channels)} or file."
        )
    return None


def _move(upload: Upload, folder: str, channels: Sequence[str]) -> str:
    name = "_".join([upload.path.name, *_telling_words(upload.filename or "", channels)])
    target = upload.path.parent / folder / name
    target.parent.mkdir(exist_ok=True)
    upload.path.rename(target)
    return name


def _telling_words(filename: str, channels: Sequence[str]) -> list[str]:
    """All that is kept of a caller's file name: what could say which channel the file is."""
    stem = re.sub(r"\.nii(\.gz)?$", "", filename.rpartition("/")[2][-255:].casefold())
    if contrast := contrast_named(stem):
        return [contrast.replace("T1c", "T1-c")]
    names = [re.sub(r"[^\w.+ -]", "", channel.casefold()) for channel in channels]
    words = [
        name for name in names if re.search(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", stem)
    ]
    return words + [
        f"{index:04}" for index in range(len(channels)) if stem.endswith(f"_{index:04}")
    ]
