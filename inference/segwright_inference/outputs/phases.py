"""The phases of a result that are shown."""

import numpy as np

from segwright_inference.measurements.analysis import Phase
from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation


def key_phases(segmentation: Segmentation, result: Result) -> list[Phase]:
    """Those that were measured; failing those, the extremes of the main structure's volume."""
    if not segmentation.mask.is_cine:
        return [Phase(number=0)]
    if result.key_phases:
        return result.key_phases
    labels = segmentation.labels
    main = next(filter(None, (each.main_label(labels) for each in result.analyses)), labels[0])
    curve_ml = np.array(result.volumes_ml[main.name] or 0, float)
    extremes = dict.fromkeys((int(np.nanargmax(curve_ml)), int(np.nanargmin(curve_ml))))
    return [_numbered(number) for number in extremes]


def all_phases(segmentation: Segmentation, result: Result) -> list[Phase]:
    keys = {phase.number: phase for phase in key_phases(segmentation, result)}
    return [keys.get(index) or _numbered(index) for index in segmentation.drawn_phases]


def written_phases(segmentation: Segmentation, result: Result) -> list[Phase]:
    """A cine that no analysis knows has no phases that matter more, and so gets them all."""
    return (key_phases if result.analyses else all_phases)(segmentation, result)


def _numbered(number: int) -> Phase:
    """A name counts from 0, as result.json does. A title counts from 1, as the console does."""
    return Phase(number=number, name=f"phase{number:02}", title=f"phase {number + 1}")
