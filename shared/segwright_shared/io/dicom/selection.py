"""Choosing a stack for each channel from a whole study, and accounting for all the rest."""

from collections import Counter
from collections.abc import Iterable, Sequence

from segwright_shared.channels import Channel
from segwright_shared.errors import InputError
from segwright_shared.io.dicom.catalogue import Catalogue
from segwright_shared.io.dicom.frames import Series
from segwright_shared.io.dicom.grouping import find_stacks
from segwright_shared.io.dicom.joining import join_stacks
from segwright_shared.io.dicom.rules import preferences, wrong_kind, wrong_modality
from segwright_shared.io.dicom.stack import Stack
from segwright_shared.io.study import ResultWarning, SeriesUse

HOW_TO_CHOOSE = "Choose with --series NUMBER (or the series UID; over HTTP, ?series=NUMBER)."
MAX_LISTED = 30
NOT_CHOSEN, REPLACED = "was not chosen", "gave way to another scan of the same slice"


class Selection:
    """The stacks of one catalogue. `choices` are the caller's series numbers or UIDs, if any."""

    def __init__(self, catalogue: Catalogue, name: str, choices: Sequence[str]) -> None:
        self.catalogue, self.name = catalogue, name
        found = find_stacks(catalogue.frames)
        self.matched = {key for stack in found for key in _keys(stack)} & set(choices)
        chosen = [stack for stack in found if self.matched & _keys(stack)]
        self.stacks = join_stacks(chosen or found, is_chosen=bool(chosen))
        self.used: dict[Stack, str] = {}
        self.reasons = {stack: NOT_CHOSEN for stack in found if chosen and stack not in chosen}

    def take(self, channel: Channel, *, is_named: bool, is_only: bool) -> Stack:
        """The one best stack. If that is faulty it is still chosen, so that reading it says why."""
        free = [stack for stack in self.stacks if stack not in self.used]
        is_callers = len(self.stacks) == 1 and (is_named or (is_only and bool(self.matched)))
        is_meant = is_named or is_only or bool(self.matched) or len(self.stacks) == 1
        barred = {
            stack: wrong_modality(stack, channel)
            or (None if is_callers else wrong_kind(stack, channel, may_be_unknown=is_meant))
            for stack in free
        }
        self.reasons |= {stack: reason for stack, reason in barred.items() if reason}
        best = [stack for stack in free if not barred[stack]]
        if not best:
            raise InputError(self._nothing_fits(channel))
        for passes, reason in preferences(channel):
            if winners := [stack for stack in best if passes(stack)]:
                self.reasons |= {stack: reason for stack in best if stack not in winners}
                best = winners
        if len(best) > 1:
            raise _refusal(
                f"{len(best)} series in {self.name} fit {channel.name!r} equally: "
                f"{listing(best)}. {HOW_TO_CHOOSE}",
                best,
            )
        self.used[best[0]] = channel.name
        return best[0]

    def account(self) -> list[SeriesUse]:
        """Every series, used ones first."""
        uses = []
        for stack in dict.fromkeys([*self.used, *self.stacks, *self.reasons]):
            channel = self.used.get(stack)
            reason = None if channel else self.reasons.get(stack, "is not needed")
            for series, images in Counter(f.instance.series for f in stack.frames).items():
                number = stack.number if stack.part else series.number
                uses.append(_use(series, number, images, channel, reason))
            dropped = Counter(f.instance.series for each in stack.replaced for f in each.dropped)
            uses += [_use(one, one.number, n, None, REPLACED) for one, n in dropped.items()]
        left_out = self.catalogue.left_out.items()
        return uses + [_use(series, series.number, n, None, why) for (series, why), n in left_out]

    def unused(self) -> list[tuple[Stack, bool]]:
        """The stacks that gave no channel, and for each whether the caller left it out."""
        stacks = dict.fromkeys([*self.stacks, *self.reasons])
        return [(x, self.reasons.get(x) == NOT_CHOSEN) for x in stacks if x not in self.used]

    def warnings(self) -> list[ResultWarning]:
        """What was left out that may have belonged to a volume."""
        uses = self.account()
        used = {use.uid for use in uses if use.channel}
        messages = [
            f"Left out of series {use.number}: {use.images} x an object that {use.reason}."
            for use in uses
            if use.uid in used and use.reason and use.reason not in (NOT_CHOSEN, REPLACED)
        ]
        if count := self.catalogue.unreadable:
            messages.append(f"Left out of {self.name}: {count} x a damaged DICOM file.")
        return [ResultWarning(code="images_left_out", message=message) for message in messages]

    def _nothing_fits(self, channel: Channel) -> str:
        reasons = [
            f"series {use.number} {use.reason or f'gives {use.channel}'}" for use in self.account()
        ]
        if self.catalogue.unreadable:
            reasons.append(f"{self.catalogue.unreadable} x a damaged DICOM file")
        return (
            f"Nothing in {self.name} can be read as {channel.name!r}: "
            f"{'; '.join(reasons[:MAX_LISTED]) or 'it holds no image'}."
        )


def check_choices(selections: Sequence[Selection], choices: Sequence[str]) -> None:
    if unknown := set(choices).difference(*(selection.matched for selection in selections)):
        stacks = [stack for each in selections for stack in find_stacks(each.catalogue.frames)]
        raise _refusal(
            f"There is no image series {min(unknown)[:80]!r}. Series: {listing(stacks) or 'none'}.",
            stacks,
        )


def check_one_patient(selections: Sequence[Selection]) -> None:
    stacks = [stack for selection in selections for stack in selection.stacks]
    patients = {frame.instance.series.patient for stack in stacks for frame in stack.frames}
    ids, names = ({patient[field] for patient in patients} - {""} for field in (0, 1))
    if len(ids) > 1 or len(names) > 1:
        groups = (
            listing((s for s in stacks if patient in {one.patient for one in s.series}), uids=True)
            for patient in sorted(patients)[:MAX_LISTED]
        )
        raise InputError(
            f"{', '.join(selection.name for selection in selections)} holds more than one patient. "
            + "".join(f"Patient {n}: {group}. " for n, group in enumerate(filter(None, groups), 1))
            + f"Send one patient at a time. {HOW_TO_CHOOSE}"
        )


def listing(stacks: Iterable[Stack], *, uids: bool = False) -> str:
    stacks = list(stacks)[:MAX_LISTED]
    uids = uids or len({stack.number for stack in stacks}) < len(stacks)
    return "; ".join(
        f"series {stack.number} ({stack.summary}{f', UID {stack.series[0].uid}' * uids})"
        for stack in stacks
    )


def _refusal(message: str, stacks: Sequence[Stack]) -> InputError:
    """A description can hold a name, so it goes in a note, which no service repeats or stores."""
    error = InputError(message)
    for stack in stacks[:MAX_LISTED]:
        if description := stack.series[0].description:
            error.add_note(f"Series {stack.number} is described as {description!r}.")
    return error


def _keys(stack: Stack) -> set[str]:
    uids = {frame.instance.series_uid for frame in stack.frames}
    return {stack.number, stack.series[0].number, *uids}


def _use(
    series: Series, number: str, images: int, channel: str | None, reason: str | None
) -> SeriesUse:
    return SeriesUse(
        number=number,
        uid=series.uid,
        description=series.description,
        images=images,
        channel=channel,
        reason=reason,
    )
