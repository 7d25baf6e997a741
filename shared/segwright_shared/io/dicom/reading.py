"""The channels that come from DICOM."""

from collections.abc import Iterator, Sequence

import numpy as np

from segwright_shared.channels import Channel
from segwright_shared.io.contents import Contents
from segwright_shared.io.dicom.cine.sequences import is_cine
from segwright_shared.io.dicom.cine.warnings import assembly_warnings, omissions
from segwright_shared.io.dicom.rules import is_short_axis
from segwright_shared.io.dicom.selection import Selection, check_choices, check_one_patient
from segwright_shared.io.dicom.stack import Stack
from segwright_shared.io.dicom.volume import read_stack
from segwright_shared.io.study import Omission, ResultWarning, Study


def read_channels(
    contents: dict[str | None, Contents], channels: Sequence[Channel], choices: Sequence[str]
) -> Study:
    """Each channel on its own grid. `contents` is by channel name, and None holds the rest."""
    selections = {
        name: Selection(each.dicom, each.name, choices)
        for name, each in contents.items()
        if each.dicom
    }
    check_choices(list(selections.values()), choices)
    check_one_patient(list(selections.values()))
    stacks = []
    for channel in channels:
        is_named = channel.name in selections
        selection = selections[channel.name if is_named else None]
        stack = selection.take(channel, is_named=is_named, is_only=len(channels) == 1)
        stacks.append(stack)
    volumes = [read_stack(stack) for stack in stacks]
    warnings = [x for pair in zip(stacks, channels, strict=True) for x in _warnings(*pair)]
    omitted: list[Omission] = []
    if stacks[0].phases > 1 and len(channels) == 1:
        omitted += omissions(stacks[0], selection.unused())
    warnings += [omission.warning for omission in omitted]
    return Study(
        list(volumes),
        warnings + [notice for each in selections.values() for notice in each.warnings()],
        [use for each in selections.values() for use in each.account()],
        omissions=omitted,
    )


def _warnings(stack: Stack, channel: Channel) -> Iterator[ResultWarning]:
    if channel.contrast == "cine" and not is_short_axis(stack):
        message = f"Series {stack.number} is not angled like a short-axis stack of the heart."
        yield ResultWarning(code="not_short_axis", message=message)
    if channel.contrast == "cine" and stack.phases > 1 and not is_cine(stack):
        message = f"Series {stack.number} has several images of each slice, but seems no cine."
        yield ResultWarning(code="not_a_cine", message=message)
    if stack.phases > 1:
        yield from assembly_warnings(stack)
    if not (grid := stack.grid).is_even:
        steps_mm = np.diff(grid.depths_mm)
        message = (
            f"The slices of series {stack.number} lie from {steps_mm.min():.1f} to "
            f"{steps_mm.max():.1f} mm apart, and were resampled to {grid.step_mm:.1f} mm."
        )
        yield ResultWarning(code="uneven_slices", message=message)
