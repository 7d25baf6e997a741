"""The channels that come from DICOM."""

from collections.abc import Sequence

from segwright_shared.channels import Channel
from segwright_shared.io.contents import Contents
from segwright_shared.io.dicom.rules import is_short_axis
from segwright_shared.io.dicom.selection import Selection, check_choices, check_one_patient
from segwright_shared.io.dicom.volume import read_stack
from segwright_shared.io.study import ResultWarning, Study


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
    stacks, warnings = [], []
    for channel in channels:
        is_named = channel.name in selections
        selection = selections[channel.name if is_named else None]
        stack = selection.take(channel, is_named=is_named, is_only=len(channels) == 1)
        stacks.append(stack)
        if channel.contrast == "cine" and not is_short_axis(stack):
            message = f"Series {stack.number} is not angled like a short-axis stack of the heart."
            warnings.append(ResultWarning(code="not_short_axis", message=message))
    return Study(
        [read_stack(stack) for stack in stacks],
        warnings + [notice for each in selections.values() for notice in each.warnings()],
        [use for each in selections.values() for use in each.account()],
    )
