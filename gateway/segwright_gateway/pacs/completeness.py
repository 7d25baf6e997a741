"""Signs that more of a study is on its way, although its sender has gone quiet."""

from collections.abc import Sequence
from pathlib import Path

from segwright_gateway.jobs.revisions import digest
from segwright_gateway.pacs.inbox import Arrival
from segwright_shared.channels import Channel
from segwright_shared.errors import InputError
from segwright_shared.io.dicom.catalogue import Catalogue
from segwright_shared.io.dicom.frames import Instance
from segwright_shared.io.dicom.header import Attributes, read_header
from segwright_shared.io.dicom.selection import Selection
from segwright_shared.io.dicom.stack import Stack
from segwright_shared.io.members import HEAD_BYTES
from segwright_shared.workspace.paths import PACS_HANDLED, PACS_IMAGES

COUNTS = ("InstanceNumber", "ImagesInAcquisition", "NumberOfSeriesRelatedInstances")


def looks_unfinished(catalogue: Catalogue, channels: Sequence[Channel]) -> bool:
    """Whether a channel is missing, or its stack has a hole or fewer images than they declare."""
    try:
        selection = Selection(catalogue, "the study", ())
        stacks = [
            selection.take(channel, is_named=False, is_only=len(channels) == 1)
            for channel in channels
        ]
        return any(stack.fault or _lacks_images(stack, catalogue) for stack in stacks)
    except InputError:
        return True


def superseded_images(study: Path, catalogue: Catalogue, arrival: Arrival) -> list[Path]:
    """The series that an earlier job had under another patient, and that were not sent again."""
    if not (arrival.patient and (handled := study / PACS_HANDLED).exists()):
        return []
    if not any(
        digest(one.patient) == arrival.patient and any(one.patient) for one in catalogue.series
    ):
        return []
    paths = {
        frame.instance: study / PACS_IMAGES / frame.instance.member.name
        for frame in catalogue.frames
    }
    current = {
        instance.series.uid
        for instance, path in paths.items()
        if digest(instance.series.patient) == arrival.patient
        or path.stat().st_mtime_ns > handled.stat().st_mtime_ns
    }
    return [path for instance, path in paths.items() if instance.series.uid not in current]


def _lacks_images(stack: Stack, catalogue: Catalogue) -> bool:
    uids = {series.uid for series in stack.series}
    frames = [frame for frame in catalogue.frames if frame.instance.series.uid in uids]
    return any(_declared(each) > len(frames) for each in {frame.instance for frame in frames})


def _declared(instance: Instance) -> float:
    """The least number of images that this one's series must have."""
    values = Attributes(read_header(instance.member, instance.member.read(HEAD_BYTES))[0])
    try:
        return max(values.number(keyword) for keyword in COUNTS)
    except ValueError, TypeError:
        return 0
