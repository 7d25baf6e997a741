"""The count and the total volume of lesions."""

from typing import Annotated, Self

import numpy as np

from segwright_inference.measurements.analysis import Analysis, Group, MeasuredMask, Quantity
from segwright_shared.geometry.bounds import bounding_box
from segwright_shared.io.study import ResultWarning
from segwright_shared.vocabulary.codes import VOLUME, Code
from segwright_shared.vocabulary.lesions import numbered_lesions

ALL = Group(id="all lesions", title="All lesions")
COUNT = Code("246206008", "SCT", "Number of lesions")


class Lesions(Analysis):
    """Of all the labels of the kind `lesions` together."""

    title, prefix = "Lesions", "lesion_"

    count: Annotated[int, Quantity("Count", "", COUNT, ALL, headline=True)]
    volume_ml: Annotated[float, Quantity("Total volume", "ml", VOLUME, ALL)]

    @classmethod
    def of(cls, measured: MeasuredMask) -> tuple[Self | None, list[ResultWarning]]:
        mask, values = measured.mask, [x.value for x in measured.labels if x.kind == "lesions"]
        if not values or mask.is_cine:
            return None, []
        inside = np.isin(mask.data, values)
        count = numbered_lesions(inside[box])[1] if (box := bounding_box(inside)) else 0
        return cls(count=count, volume_ml=round(np.count_nonzero(inside) * mask.voxel_ml, 6)), []
