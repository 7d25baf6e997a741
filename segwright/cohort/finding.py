"""The studies in a user's inputs. A folder may be one study, or hold many at any depth."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

from segwright.cohort.dicom_studies import DicomFiles, joined
from segwright.evaluation.pairing import MASK_WORD
from segwright_shared.channels import Channel
from segwright_shared.errors import InputError
from segwright_shared.io.channel_matching import channels_named
from segwright_shared.io.contents import is_dicom
from segwright_shared.io.folders import NO_SCAN, distinct, files_under
from segwright_shared.io.inputs import Input
from segwright_shared.io.members import HEAD_BYTES, Member
from segwright_shared.io.readers import has_image_suffix, image_stem, reader_for
from segwright_shared.io.voxels import header_file, without_voxel_files
from segwright_shared.vocabulary.contrasts import contrast_named

MASK_FOLDER = re.compile(r"(?i)(labels?|masks?|segmentations?|gt)(Tr|Ts)?")
END_OF_BEAT = re.compile(r"(?i)ed|es|end|(end)?(dia|sy)stol(e|ic)")
SEPARATOR = re.compile(r"[-_. ]+")


@dataclass(frozen=True)
class FoundStudy:
    """`place` is the path that it is named after, without a suffix."""

    place: Path
    inputs: tuple[Input, ...]

    @classmethod
    def of(cls, place: Path, paths: Collection[Path]) -> FoundStudy:
        return cls(place, tuple(map(Input, paths)))

    @property
    def paths(self) -> list[str]:
        return [os.path.abspath(each.path) for each in self.inputs]  # noqa: PTH100 (links stay)


@dataclass
class StudyFinder:
    """`outputs` are not scans, whatever they hold. `left_out` lists what else is no study."""

    channels: Sequence[Channel]
    outputs: Collection[Path] = ()
    left_out: list[Path] = field(default_factory=list)

    def find(self, inputs: Sequence[str | PathLike[str]]) -> list[FoundStudy]:
        parsed = list(map(Input.parse, inputs))
        kept = set(without_voxel_files([each.path for each in parsed]))
        studies = (study for each in parsed if each.path in kept for study in self._in_input(each))
        return list({tuple(study.paths): study for study in studies}.values())

    def _in_input(self, given: Input) -> list[FoundStudy]:
        """What holds one study is read whole, and so is what holds none, to be refused."""
        root = Path(os.path.abspath(given.path))  # noqa: PTH100
        if not os.path.isdir(root):  # noqa: PTH112 (it never raises)
            return [FoundStudy(_place(root), (given,))]
        unread: dict[Path, InputError] = {}
        files = distinct(list(files_under(root, unread=unread))) + list(unread)
        files = [x for x in files if x not in self.outputs and _is_outside(x, self.outputs, root)]
        if root in unread:
            return [FoundStudy(root, (given,))]
        studies, dicom = self._in_folder(root, files, unread)
        studies += [FoundStudy.of(each.place, each.paths) for each in dicom]
        if len(studies) == 1 and not dicom:
            return [replace(studies[0], place=root)]
        studies.sort(key=lambda study: study.place)
        return studies if len(studies) > 1 else [FoundStudy(root, (given,))]

    def _in_folder(
        self, folder: Path, files: Sequence[Path], unread: Collection[Path]
    ) -> tuple[list[FoundStudy], list[DicomFiles]]:
        """The studies of whole images, and the DICOM, which may go on in the next folder."""
        below: dict[str, list[Path]] = {}
        images, dicom, studies = list[Path](), list[DicomFiles](), list[FoundStudy]()
        for file in files:
            if file.parent != folder:
                below.setdefault(file.parts[len(folder.parts)], []).append(file)
            elif has_image_suffix(file.name) or file.suffix.lower() == ".zip":
                images.append(file)
            elif file in unread:
                dicom.append(DicomFiles(file, [file]))
            elif not (NO_SCAN.fullmatch(file.name) or header_file(Member.at(file, file.name))):
                head = (member := Member.at(file, file.name)).read(HEAD_BYTES)
                if is_dicom(head) or file.suffix.lower() == ".dcm":
                    dicom.append(DicomFiles.read(file, member, head))
                else:
                    (images if reader_for(head) else self.left_out).append(file)
        if sum(each.is_scan for each in dicom) > len(images):
            self.left_out += images  # Such as the series' own conversion.
        else:
            studies += self._of_images(images)
        for name, inside in below.items():
            if MASK_FOLDER.fullmatch(name):
                self.left_out.append(folder / name)
            else:
                found = self._in_folder(folder / name, inside, unread)
                studies, dicom = studies + found[0], dicom + found[1]
        dicom = joined(dicom)
        if len(dicom) == 1 and not studies:
            return [], [replace(dicom[0], place=folder, paths=[folder])]
        return studies, dicom

    def _of_images(self, files: Sequence[Path]) -> Iterator[FoundStudy]:
        """Files of one folder whose names differ only in the channel are one study."""
        groups: dict[str, list[Path]] = {}
        is_pair = len(files) == 2 and [x.contrast for x in self.channels] == ["cine"]
        for file in files:
            if MASK_WORD.search(stem := _place(file).name) or ".seg." in file.name.lower():
                self.left_out.append(file)
            else:
                groups.setdefault(self._case_of(stem, is_pair), []).append(file)
        for case, group in groups.items():
            named = [x for x in group if channels_named(_place(x).name, self.channels)]
            are_ends = is_pair and len({_place(file) for file in group}) == 2
            used = group if are_ends else named or group
            self.left_out += [file for file in group if file not in used]
            if are_ends or (named and len(self.channels) > 1):
                yield FoundStudy.of(group[0].parent / case, used)
            else:
                yield from (FoundStudy.of(_place(file), [file]) for file in used)

    def _case_of(self, stem: str, is_pair: bool) -> str:
        """The name without what says its channel, or its end of the beat."""
        numbers = "|".join(f"_{number:04}$" for number in range(len(self.channels)))
        names = {channel.name.casefold() for channel in self.channels}
        case = re.sub(numbers, "", stem) if len(self.channels) > 1 else stem
        for word in filter(None, SEPARATOR.split(case)):
            is_channel = contrast_named(word) or word.casefold() in names
            if END_OF_BEAT.fullmatch(word) if is_pair else is_channel:
                case = re.sub(rf"(^|{SEPARATOR.pattern}){re.escape(word)}(?![^-_. ])", "", case)
        return case.strip("-_. ")


def named(studies: Sequence[FoundStudy], taken: Collection[str] = ()) -> dict[str, FoundStudy]:
    """Each under its own name, with as much of the path before it as makes that unique."""
    places = Counter(str(study.place).casefold() for study in studies)
    parts = [
        Path(study.paths[0] if places[str(study.place).casefold()] > 1 else study.place).parts[1:]
        for study in studies
    ]
    lengths = [1] * len(studies)
    while True:
        names = ["/".join(own[-length:]) for own, length in zip(parts, lengths, strict=True)]
        counts = Counter(map(str.casefold, [*names, *taken]))
        clashes = [n for n, name in enumerate(names) if counts[name.casefold()] > 1]
        if not clashes:
            return dict(zip(names, studies, strict=True))
        if all(lengths[n] >= len(parts[n]) for n in clashes):
            raise InputError(f"Two inputs are both called {names[clashes[0]]}. Rename one.")
        for n in clashes:
            lengths[n] += 1


def _place(file: Path) -> Path:
    stem = re.sub(r"(?i)\.(zip|dcm)$", "", image_stem(file.name))
    return file.with_name(stem) if stem.strip(".") else file


def _is_outside(file: Path, outputs: Collection[Path], root: Path) -> bool:
    """The results' folder may lie among the scans."""
    return not any(folder in outputs for folder in file.parents[: -len(root.parts)])
