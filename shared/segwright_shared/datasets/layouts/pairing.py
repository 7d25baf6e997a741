"""Which mask goes with which images, by their paths alone.

A path is cut into words. Less those that say "image", "mask" or a channel, an image's words name
its case. A mask holds the same words, and any others that it has name its structure.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from segwright_shared.io.readers import image_stem

MASK_WORD = re.compile(
    r"(label(map)?|mask|msk|seg(m|mentation)?|dseg|gt|(ground)?truth|annotation|anno|roi|contour"
    r"|structure|rtstruct|rtss|rs|manual|delineation|lbl|ground|oar)s?"
)
IMAGE_WORD = re.compile(
    r"(image|img|imaging|volume|vol|scan|data|raw|orig(inal)?|anat|input|nifti|nii|nrrd|dicom|dcm)s?"
)
CHANNEL = re.compile(
    r"(?<![a-z0-9])((t2w?[-_]?)?flair|t1w?([-_]?(ce|c|gd|n|post|pre))?|t2(w|f|star|starw)?|adc"
    r"|dwi|hbv|swi|pdw?|pet|pt(?![-_ ]\d)|suv|cta?|mri?|cine|lge)(?![a-z0-9])",
    re.IGNORECASE,
)
CHANNEL_BUT_NO_VERTEBRA = re.compile(rf"(?!t[12](?![a-z0-9])){CHANNEL.pattern}", re.IGNORECASE)
VERSION = (
    r"(?i)(?<![a-z])(rater|reader|expert|observer|annotator|final|old|new|copy|backup|corrected"
    r"|edited|auto|pred(iction)?|consensus|staple|v\d+|r\d)(?![a-z])"
)
"""What tells apart two drawings of the same thing."""
BIDS_KEYS = r"^derivatives/(?!sub-)[^/]+/|(?<=_)(space-[^_/]+|desc-|label-)"
BIDS_SCANS = r"_(acq|rec|run|dir|res)-[^\W_]+(?=_)"
SAME_PATIENT = (
    r"(?i)(.*?(?<![a-z])(?:sub-[^\W_]+|(?:patient|pat|subject|subj)[-_ ]?\d+))"
    r"|(brats-\w+-\d+)-\d+$"
    r"|(.*?\d)(?:[-_/ ]\D*)?[-_/ ](?:ed|es|[24]ch|left|right|pre|post|baseline|follow.?up|(?:frame"
    r"|phase|ses|session|visit|tp|time|timepoint|study|day|week|fu)[-_ ]?\d+)(?![a-z])"
    r"|(.+)[-_/ ](?:ed|es)$"
)


class Word(NamedTuple):
    """Text between separators, with the one `before` it. `tokens` are its letters and numbers."""

    before: str
    text: str
    tokens: tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    """An image or mask: a file, or a folder of DICOM. `path` is relative to the dataset's."""

    path: str
    words: tuple[Word, ...]
    channel: str

    def tokens(self, common: set[str]) -> tuple[str, ...]:
        return tuple(token for word in self.words for token in word.tokens if token not in common)


@dataclass
class Pairing:
    """A case's images, with the channel of each; and its masks, with the structure of each."""

    id: str
    images: list[tuple[str, Entry]]
    masks: list[tuple[str, Entry]] = field(default_factory=list)

    @property
    def patient(self) -> str:
        found = re.match(SAME_PATIENT, self.id)
        return next(filter(None, found.groups())) if found else self.id


def masks_by_name(paths: Sequence[str]) -> list[str]:
    """Those that say so in their name, or else in the nearest folder that says either."""

    def said(text: str, pattern: re.Pattern[str]) -> set[str]:
        return set(filter(pattern.fullmatch, _tokens(re.sub(r"(?i)(?<=s)t[rs]$", "", text))))

    # A word that every file has, as in `liver_seg_01`, tells nothing.
    common = set.intersection(*(said(PurePosixPath(path).name, MASK_WORD) for path in paths))

    def is_mask(path: str) -> bool:
        name, *folders = path.split("/")[::-1]
        telling = (x for x in folders if said(x, MASK_WORD) or said(x, IMAGE_WORD) - {"anat"})
        return bool(said(name, MASK_WORD) - common or said(next(telling, ""), MASK_WORD))

    return list(filter(is_mask, paths))


def pair(image_paths: Sequence[str], mask_paths: Sequence[str]) -> tuple[list[Pairing], list[str]]:
    """Every case, some perhaps with no mask; and the masks that have no image."""
    images, masks = _images_and_masks(image_paths, mask_paths)
    in_all = set.intersection(*(set(image.tokens(set())) for image in images))
    common = {token for token in in_all if not token.isdigit()}
    cases: dict[tuple[str, ...], Pairing] = {}
    for image in images:
        case = cases.setdefault(image.tokens(common), Pairing(_id(image.words, image), []))
        case.images.append((image.channel, image))
    unnamed = [mask for mask in masks if not _add_by_name(mask, cases, common)]
    rest = [mask for mask in unnamed if not _add_as_channels(mask, cases, common)]
    by_folder = defaultdict(list)
    for case in cases.values():
        for folder in {x for _, image in case.images for x in PurePosixPath(image.path).parents}:
            by_folder[folder].append((case, bool(case.masks)))
    alone = []
    for mask in rest:
        folder = next(x for x in PurePosixPath(mask.path).parents if x in by_folder)
        (case, is_paired), *others = by_folder[folder]
        if others or is_paired or (not folder.name and len(masks) > 1):
            alone.append(mask.path)
        else:
            own = mask.words[len(_words(str(folder))) :] if folder.name else mask.words
            case.id = str(folder) if folder.name else case.id
            case.masks.append((_structure(own), mask))
    _shorten_ids([case for case in cases.values() if case.masks])
    return list(cases.values()), alone


def _images_and_masks(
    image_paths: Sequence[str], mask_paths: Sequence[str]
) -> tuple[list[Entry], list[Entry]]:
    is_numbered = all(re.search(r"_000\d$", image_stem(path)) for path in image_paths)
    is_numbered &= sum(image_stem(path).endswith("_0000") for path in image_paths) > 1
    # How a scan was made is part of a case's name only where nothing else tells two apart.
    is_enough = len({re.sub(BIDS_SCANS, "", path) for path in image_paths}) == len(image_paths)
    unsaid = f"(?i){BIDS_KEYS}" + f"|{BIDS_SCANS}" * is_enough
    images = _entries(image_paths, unsaid, is_numbered=is_numbered)
    is_weighted = any(re.match(r"(?i)t[12]", image.channel) for image in images)
    telling = {word.tokens for image in images for word in image.words}
    return images, _entries(
        mask_paths, unsaid, CHANNEL if is_weighted else CHANNEL_BUT_NO_VERTEBRA, telling
    )


def _shorten_ids(cases: Sequence[Pairing]) -> None:
    """Less a folder that holds them all, such as `train` beside a `test` that has no masks."""
    while len({case.id.partition("/")[:2] for case in cases}) == 1 and "/" in cases[0].id:
        if len({case.patient for case in cases}) == 1:
            return
        for case in cases:
            case.id = case.id.partition("/")[2]


def _add_by_name(mask: Entry, cases: dict[tuple[str, ...], Pairing], common: set[str]) -> bool:
    """The longest run of its words that names a case. No other number may come before or next."""
    own = [tuple(x for x in word.tokens if x not in common) for word in mask.words]
    runs = [(i, j) for i in range(len(own) + 1) for j in range(i, len(own) + 1)]
    for i, j in sorted(runs, key=lambda run: run[0] - run[1]):
        earlier = (
            x
            for x, word in zip(own[:i], mask.words, strict=False)
            if not re.match(VERSION, word.text)
        )
        around = [*sum(earlier, ()), *sum(own[j:], ())[:1]]
        if (key := sum(own[i:j], ())) in cases and not any(map(str.isdigit, around)):
            while j > i and not own[j - 1]:
                j -= 1
            before = [word for word, tokens in zip(mask.words[:i], own, strict=False) if tokens]
            cases[key].masks.append((_structure([*before, *mask.words[j:]]), mask))
            return True
    return False


def _add_as_channels(mask: Entry, cases: dict[tuple[str, ...], Pairing], common: set[str]) -> bool:
    """Images whose names go on where the mask's ends are channels, as in `p1_fat`, `p1_water`."""
    key = mask.tokens(common)
    longer = [x for x, case in cases.items() if key and x[: len(key)] == key and not case.masks]
    if longer:
        images = [image for each in longer for _, image in cases.pop(each).images]
        is_known = len({image.channel for image in images} - {""}) == len(images)
        named = [(image.channel if is_known else _beyond(image, mask), image) for image in images]
        cases[key] = Pairing(_id(mask.words, mask), named, [("", mask)])
    return bool(longer)


def _beyond(image: Entry, mask: Entry) -> str:
    words = list(image.words)
    for word in mask.words:
        words = words[words[0].tokens == word.tokens :] if words else words
    return "_".join(filter(None, [_structure(words), image.channel]))


def _entries(
    paths: Sequence[str],
    unsaid: str,
    channel: re.Pattern[str] = CHANNEL,
    telling: Collection[tuple[str, ...]] = (),
    is_numbered: bool = False,
) -> list[Entry]:
    """Folders that all of them lie in say nothing of any, unless their words are `telling`."""
    parts = [re.sub(unsaid, "", image_stem(path)).split("/") for path in paths]
    shared = set.intersection(*(set(each[:-1]) for each in parts)) if len(paths) > 1 else set()
    shared -= {x for x in shared if (own := _words(x)) and all(y.tokens in telling for y in own)}
    entries = []
    for path, (*folders, name) in zip(paths, parts, strict=True):
        name = re.sub(r"(?i)\.dcm$", "", name)
        number, name = (name[-4:], name[:-5]) if is_numbered else ("", name)
        channels = [match[0] for match in channel.finditer("/".join([*folders, name]))]
        folders = [folder for folder in folders if folder not in shared]
        for folder in folders:  # `p1/p1_t2` says `p1` once. `1/rib_1` does not.
            start = r"^[\W_]*" if re.fullmatch(r"\d\d?", folder) else r"(?<![a-z0-9])"
            name = re.sub(rf"(?i){start}{re.escape(folder)}(?![a-z0-9])", "", name, count=1)
        words = _words("/".join([*folders, name]), channel)
        entries.append(Entry(path, words, number or "".join(channels[-1:])))
    return entries


def _words(text: str, channel: re.Pattern[str] = CHANNEL) -> tuple[Word, ...]:
    words = []
    for before, word in re.findall(r"([\W_]*)([^\W_]+)", channel.sub("", text)):
        tokens = _tokens(re.sub(r"(?i)^(images|labels)(?=t[rs]$)", "", word))
        plain = [x for x in tokens if not (MASK_WORD.fullmatch(x) or IMAGE_WORD.fullmatch(x))]
        if plain:
            words.append(Word("/" if "/" in before else before[-1:], word, tuple(plain)))
    return tuple(words)


def _tokens(text: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    return [x.lstrip("0") or "0" for x in re.findall(r"[^\W\d_]+|\d+", spaced)]


def _id(words: Sequence[Word], entry: Entry) -> str:
    text = "".join(word.before + word.text for word in words).lstrip("/-_. ")
    return text or image_stem(PurePosixPath(entry.path).name)


def _structure(words: Iterable[Word]) -> str:
    return "_".join(word.text for word in words)
