"""What a check of a heart can find."""

from enum import IntEnum
from typing import NamedTuple

from segwright_shared.io.study import ResultWarning
from segwright_shared.vocabulary.heart import LEFT_VENTRICLE, MYOCARDIUM, RIGHT_VENTRICLE

TITLES = {
    LEFT_VENTRICLE: "left ventricle",
    RIGHT_VENTRICLE: "right ventricle",
    MYOCARDIUM: "myocardium",
}


class Severity(IntEnum):
    CAVEAT = 1
    """The numbers are marked as less firm."""
    REVIEW = 2
    """A warning also calls for a review."""
    VOID = 3
    """The numbers are null."""


class Fault(NamedTuple):
    """`structure` is the one whose numbers it concerns. All depend on the left ventricle."""

    code: str
    message: str
    structure: str = LEFT_VENTRICLE
    severity: Severity = Severity.VOID

    def concerns(self, structure: str) -> bool:
        return self.structure in (structure, LEFT_VENTRICLE)

    @property
    def warning(self) -> ResultWarning:
        return ResultWarning(code=self.code, message=self.message)


def severity_of(size: float, thresholds: tuple[float, ...]) -> Severity | None:
    """`thresholds` are the least sizes for each severity, from the mildest."""
    passed = sum(size >= threshold for threshold in thresholds)
    return Severity(passed) if passed else None
