"""The results that a model has given for a PACS study, and which of them replaces which.

Two jobs give the same revision if they had the same patient and the same images, whatever else the
study held and however it was encoded. Otherwise the later is the next revision, and says so. So
is each correction of a mask.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread

from segwright_gateway.jobs.index import JobRecord
from segwright_inference.measurements.vitals import header_number
from segwright_inference.outputs.dicom.context import DETAILS, KEYS, DicomContext, item
from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation
from segwright_shared.errors import InputError
from segwright_shared.io.study import Study
from segwright_shared.records import FrozenRecord, StoredRecord
from segwright_shared.workspace.locks import lock
from segwright_shared.workspace.paths import Workspace

SERIES_NUMBER_STEP = 1000
IDENTITY = (*KEYS, *DETAILS, "IssuerOfPatientID", "PatientSex")
BODY_SIZE = ("PatientSize", "PatientWeight")  # Some measurements are indexed to it.


def digest(*parts: object) -> str:
    """A safe file name for identifiers that a sender chose."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


class Report(FrozenRecord):
    file: str
    sop_class: str
    series_uid: str
    uid: str


class Source(FrozenRecord):
    """Digests of what a job segmented. The record outlives the job, so it names nobody."""

    patient: str
    series: frozenset[str]
    content: str


class Revision(FrozenRecord):
    """One job's results. `line` is shared by those that replace each other."""

    job: str
    created: datetime
    correction: int = 0
    source: Source
    line: int
    number: int
    reports: tuple[Report, ...]
    sent_to: tuple[str, ...] = ()


class History(StoredRecord):
    """Oldest first."""

    revisions: tuple[Revision, ...] = ()


class Revisions:
    """Those of a job's study and model, as seen by one `correction` of that job's mask."""

    def __init__(
        self, workspace: Workspace, id: str, record: JobRecord, correction: int = 0
    ) -> None:
        self.workspace, self.id, self.created = workspace, id, record.created
        self.correction = correction
        name = digest(record.study, record.request.model.partition(":")[0])
        self.path = workspace.pacs_receipts / f"study-{name}.json"

    def add(self, source: Source, out: Path) -> None:
        """Enter the job's results, and mark its files in `out` if they replace others."""
        with self._changing() as revisions:
            revisions[:] = [each for each in revisions if not self._is_own(each)]
            # Some anonymisers give one Study Instance UID to many patients.
            related = [
                each
                for each in revisions
                if each.source.patient == source.patient or each.source.series & source.series
            ]
            line, number = len(revisions), 1
            if related:
                last, is_late = related[-1], any(x.created > self.created for x in related)
                if is_late and not self.correction:
                    return
                if is_late and last.source != source:
                    raise InputError(
                        "The study has changed since this job, and a later job has its results. "
                        "Correct that one."
                    )
                line = last.line
                number = last.number + (last.source != source or self.correction > 0)
            earlier = [each for each in revisions if each.line == line and each.number < number]
            mark_revision(out, number, _predecessors(earlier))
            revisions.append(
                Revision(
                    job=self.id,
                    created=self.created,
                    correction=self.correction,
                    source=source,
                    line=line,
                    number=number,
                    reports=tuple(reports_in(out)),
                )
            )

    def equals(self) -> list[Revision]:
        """The job's revision, and those of other jobs that are the same. None if it is outdated."""
        revisions = self._read()
        if (own := next(filter(self._is_own, revisions), None)) is None:
            return []
        line = [each for each in revisions if each.line == own.line]
        return [each for each in line if each.number == own.number == line[-1].number]

    def archives(self) -> set[str]:
        """Those that hold results which this revision replaces."""
        revisions = self._read()
        lines = {each.line for each in revisions if self._is_own(each)}
        return {name for each in revisions if each.line in lines for name in each.sent_to}

    def note_sent(self, archive: str) -> None:
        with self._changing() as revisions:
            revisions[:] = [
                each.replace(sent_to=(*each.sent_to, archive)) if self._is_own(each) else each
                for each in revisions
            ]

    def _is_own(self, revision: Revision) -> bool:
        own = self.id, self.created, self.correction
        return (revision.job, revision.created, revision.correction) == own

    def _read(self) -> list[Revision]:
        return list(History.read(self.path).revisions) if self.path.exists() else []

    @contextmanager
    def _changing(self) -> Iterator[list[Revision]]:
        with lock(self.workspace, "pacs-revisions"):
            yield (revisions := self._read())
            History(revisions=tuple(revisions)).write(self.path)


def source_of(study: Study, segmentation: Segmentation, result: Result) -> Source:
    """`study` is as it was read, with every channel."""
    on_input_grid = segmentation.on_input_grid()
    context, image = DicomContext.of(on_input_grid, result), on_input_grid.study.channels[0]
    first = context.stack.first.instance.series
    identity = [context.common.get(keyword) for keyword in IDENTITY]
    identity += [header_number(image, keyword) for keyword in BODY_SIZE]
    uids = [frame.instance.uid for frame in context.stack.frames]
    content = hashlib.sha256(repr((identity, uids)).encode())
    for volume in (image, *study.channels[1:]):
        content.update(volume.affine.round(4).tobytes())
        content.update(np.ascontiguousarray(volume.data.T).data)
    return Source(
        patient=digest(first.study_uid, first.patient),
        series=frozenset(digest(use.uid) for use in study.series if use.channel),
        content=content.hexdigest(),
    )


def _predecessors(earlier: list[Revision]) -> list[Report]:
    """The reports of the revision before, and of the last that reached an archive."""
    if not earlier:
        return []
    sent = [each for each in earlier if each.sent_to]
    cited = [each for each in sent if each.number == sent[-1].number]
    if not cited or cited[0].number < earlier[-1].number:
        cited.append(next(each for each in earlier if each.number == earlier[-1].number))
    return [report for each in cited for report in each.reports]


def reports_in(out: Path) -> list[Report]:
    found = {path.name: dcmread(path, stop_before_pixels=True) for path in out.glob("*.dcm")}
    return [
        Report(
            file=name, sop_class=x.SOPClassUID, series_uid=x.SeriesInstanceUID, uid=x.SOPInstanceUID
        )
        for name, x in sorted(found.items())
        if x.Modality == "SR"
    ]


def mark_revision(out: Path, number: int, predecessors: list[Report]) -> None:
    """Give a later revision's objects a description and number of their own."""
    for path in out.glob("*.dcm") if number > 1 else ():
        dataset = dcmread(path)
        dataset.SeriesDescription = f"Revision {number}, {dataset.SeriesDescription}"[:64]
        dataset.SeriesNumber += SERIES_NUMBER_STEP * (number - 1)
        if dataset.Modality == "SR" and predecessors:
            cited = [each for each in predecessors if each.file == path.name] or predecessors
            dataset.PredecessorDocumentsSequence = [_citation(dataset, cited)]
        dataset.save_as(path, enforce_file_format=True)


def _citation(report: Dataset, cited: list[Report]) -> Dataset:
    return item(
        StudyInstanceUID=report.StudyInstanceUID,
        ReferencedSeriesSequence=[
            item(
                SeriesInstanceUID=each.series_uid,
                ReferencedSOPSequence=[
                    item(ReferencedSOPClassUID=each.sop_class, ReferencedSOPInstanceUID=each.uid)
                ],
            )
            for each in cited
        ],
    )
