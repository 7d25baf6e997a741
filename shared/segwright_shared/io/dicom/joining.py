"""Stacks that span many series."""

from collections.abc import Collection, Hashable, Sequence

from segwright_shared.io.dicom.cine.joining import join_cines
from segwright_shared.io.dicom.grouping import by_plane, grouped, in_order
from segwright_shared.io.dicom.stack import Stack


def join_stacks(
    stacks: Sequence[Stack], *, is_chosen: bool = False, cited: Collection[str] = ()
) -> list[Stack]:
    """Join the series that hold parallel slices of one cine, or one slice each of a volume.

    Args:
        stacks: Those within each series.
        is_chosen: Whether the caller named these series, which joins cines of unlike sequences.
        cited: The UIDs of images that a mask was drawn on, which no rescan replaces.
    """
    joined = [stack for stack in stacks if stack.phases == 1 < len(stack.slices)]
    for cines in grouped((stack for stack in stacks if stack.phases > 1), _study):
        joined += join_cines(cines, is_chosen=is_chosen, cited=cited)
    singles = (stack for stack in stacks if stack.phases == 1 == len(stack.slices))
    for alike in grouped(singles, lambda stack: (_study(stack), stack.first.weighting.image_type)):
        for parallel in by_plane(alike, lambda stack: stack.first.plane):
            union = Stack.of(frame for stack in parallel for frame in stack.frames)
            is_volume = len(union.slices) > 1 and len(union.series) == len(parallel)
            joined += [union] if is_volume else parallel
    return in_order(joined)


def _study(stack: Stack) -> Hashable:
    series = stack.series[0]
    return series.study_uid, series.patient, series.modality
