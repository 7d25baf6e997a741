"""Which DICOM files, in a folder of many patients, are one study."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from segwright_shared.io.members import Member

PATIENT_AND_DAY = ("PatientID", "PatientName", "StudyDate")


class Visit(NamedTuple):
    patient_and_day: tuple[str, ...]
    study_uid: str


@dataclass
class DicomFiles:
    """`paths` are files, or folders that hold nothing else. Damaged ones are of no `visit`.

    `series` has each one's description by its UID, and `instances` are the files' UIDs.
    """

    place: Path
    paths: list[Path]
    visit: Visit | None = None
    is_scan: bool = False
    series: dict[str, str] = field(default_factory=dict)
    instances: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, file: Path, member: Member, head: bytes) -> Self:
        from segwright_shared.io.dicom.header import Attributes, read_header

        try:
            dataset, pixels = read_header(member, head)
            text = Attributes(dataset).text
            visit = Visit(tuple(map(text, PATIENT_AND_DAY)), text("StudyInstanceUID"))
            series = {text("SeriesInstanceUID"): text("SeriesDescription")}
            instances = {text("SOPInstanceUID")} - {""}
        except Exception:  # On a damaged header, pydicom raises errors of every type.
            return cls(file, [file])
        is_known = bool(visit.study_uid or pixels)
        return cls(file, [file], visit if is_known else None, bool(pixels), series, instances)


def joined(parts: Sequence[DicomFiles]) -> list[DicomFiles]:
    """The studies that a folder's files and folders make. A lone one takes what is damaged."""
    by_day: dict[tuple[str, ...], dict[str, list[DicomFiles]]] = {}
    damaged = [part for part in parts if not part.visit]
    for part in parts:
        if part.visit:
            day, uid = part.visit
            by_day.setdefault(day, {}).setdefault(uid, []).append(part)
    studies = []
    for (patient, *_), by_uid in by_day.items():
        found = [
            study
            for same in by_uid.values()
            for study in (same if _are_copies(same) else [_together(same)])
        ]
        studies += [_together(found)] if patient and _are_one_visits_series(found) else found
    if len(studies) > 1:
        return studies + damaged
    return [_together(studies + damaged)] if parts else []


def _are_copies(parts: Sequence[DicomFiles]) -> bool:
    """Folders that each repeat another's images are not the parts of one study."""
    counts = Counter(uid for part in parts for uid in part.instances)
    return all(
        len(part.instances) > 1 and any(counts[uid] > 1 for uid in part.instances) for part in parts
    )


def _are_one_visits_series(studies: Sequence[DicomFiles]) -> bool:
    """Some anonymisers make each series a study of its own. Others make all patients alike."""
    descriptions = [text for study in studies for text in study.series.values()]
    return len(studies) == len(descriptions) == len(set(descriptions))


def _together(parts: Sequence[DicomFiles]) -> DicomFiles:
    return DicomFiles(
        parts[0].place,
        [path for part in parts for path in part.paths],
        parts[0].visit,
        any(part.is_scan for part in parts),
        {uid: text for part in parts for uid, text in part.series.items()},
        set().union(*(part.instances for part in parts)),
    )
