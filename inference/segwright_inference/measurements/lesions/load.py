"""The lesion load: counts, the total volume, a table, and the changes since a prior scan."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Self

from segwright_inference.measurements.analysis import (
    Analysis,
    Finding,
    Group,
    MeasuredMask,
    Measurement,
    Quantity,
)
from segwright_inference.measurements.lesions.lesion import COUNTED_MM, Lesion, Voxels, lesions_of
from segwright_shared.io.study import ResultWarning
from segwright_shared.vocabulary.codes import VOLUME, Code

ALL = Group(id="all lesions", title="All lesions")
COUNTED = Group(id=f"lesions of {COUNTED_MM} mm or more", title=f"{COUNTED_MM} mm or more")
PRIOR = Group(id="all lesions of the prior scan", title="Prior scan")
NEW, ENLARGED, RESOLVED = (
    Group(id=f"{change} lesions", title=change.capitalize())
    for change in ("new", "enlarged", "resolved")
)
COUNT = Code("246206008", "SCT", "Number of lesions")
LONG_AXIS = Code("103339001", "SCT", "Long axis")
SINCE = "Since the prior scan"
MOST_LISTED = 1000
"""The table ends here, since a mask of noise can have a hundred thousand parts."""


class Lesions(Analysis):
    """Of all the labels of the kind `lesions` together. The `table` has the largest first.

    Those that are `resolved` have their size in the prior scan, and their place in this one.
    """

    title, prefix = "Lesions", "lesion_"

    count: Annotated[int, Quantity("Count", "", COUNT, ALL, headline=True)]
    volume_ml: Annotated[float, Quantity("Total volume", "ml", VOLUME, ALL)]
    count_3mm: Annotated[int | None, Quantity("Count", "", COUNT, COUNTED)] = None
    new_count: Annotated[int | None, Quantity("Count", "", COUNT, NEW, section=SINCE)] = None
    enlarged_count: Annotated[int | None, Quantity("Count", "", COUNT, ENLARGED, section=SINCE)] = (
        None
    )
    resolved_count: Annotated[int | None, Quantity("Count", "", COUNT, RESOLVED, section=SINCE)] = (
        None
    )
    prior_volume_ml: Annotated[
        float | None, Quantity("Total volume", "ml", VOLUME, PRIOR, section=SINCE)
    ] = None
    table: tuple[Lesion, ...] = ()
    resolved: tuple[Lesion, ...] = ()

    @classmethod
    def of(cls, measured: MeasuredMask) -> tuple[Self | None, list[ResultWarning]]:
        mask, values = measured.mask, [x.value for x in measured.labels if x.kind == "lesions"]
        if not values or mask.is_cine:
            return None, []
        found = lesions_of(mask, values)
        fields: dict[str, Any] = {
            "count": len(found),
            "count_3mm": sum(lesion.diameter_mm >= COUNTED_MM for lesion in found),
            "volume_ml": _total_ml(found),
            "table": [x.row(n, mask, None) for n, x in enumerate(found[:MOST_LISTED], 1)],
        }
        if measured.prior is None:
            return cls(**fields), []
        changes, warnings = _compared(found[:MOST_LISTED], measured, values)
        return cls(**fields | changes), warnings

    def findings(self) -> Iterator[Finding]:
        """Those that have changed come first."""
        is_same = (None, "stable", "not compared")
        for lesion in sorted((*self.table, *self.resolved), key=lambda x: x.change in is_same):
            title = f"Lesion {lesion.number}"
            group = Group(id=title.lower(), title=title)
            sizes = (
                ("volume_ml", lesion.volume_ml, "ml", VOLUME, "Volume"),
                ("diameter_mm", lesion.diameter_mm, "mm", LONG_AXIS, "Longest diameter"),
            )
            yield Finding(
                group,
                [
                    Measurement(name=name, value=value, unit=unit, code=code, title=heading,
                                section=self.title, group=group)
                    for name, value, unit, code, heading in sizes
                ],
                "; ".join(filter(None, [lesion.place, lesion.change])),
            )  # fmt: skip


def _compared(
    found: list[Voxels], measured: MeasuredMask, values: list[int]
) -> tuple[dict[str, Any], list[ResultWarning]]:
    """A resolved lesion is one that would be new if the scans were swapped."""
    from segwright_inference.measurements.lesions.change import Scan, change_of

    assert measured.prior
    mask, earlier = measured.mask, lesions_of(measured.prior.mask, values)
    now, before = Scan.of(measured.image, mask, values), Scan.of(*measured.prior, values)
    table = [x.row(n, mask, change_of(x, now, before)) for n, x in enumerate(found, 1)]
    gone = [x for x in earlier[:MOST_LISTED] if change_of(x, before, now) == "new"]
    counts = Counter(lesion.change for lesion in table)
    fields = {
        "table": table,
        "resolved": [x.row(n, mask, "resolved") for n, x in enumerate(gone, len(table) + 1)],
        "new_count": counts["new"],
        "enlarged_count": counts["enlarged"],
        "resolved_count": len(gone),
        "prior_volume_ml": _total_ml(earlier),
    }
    left = sum(x.change == "not compared" and x.diameter_mm >= COUNTED_MM for x in table)
    message = (
        f"{left} lesion(s) of {COUNTED_MM} mm or more lie outside the prior scan, or are too thin "
        "for its slices. They may be new."
    )
    return fields, [ResultWarning(code="lesions_not_compared", message=message)] * bool(left)


def _total_ml(lesions: list[Voxels]) -> float:
    return round(sum(lesion.volume_ml for lesion in lesions), 6)
