"""What part a patient had in making a model. Images are known by their digests."""

from collections.abc import Sequence
from enum import IntEnum

from segwright_shared.datasets.dataset import Case, Dataset
from segwright_shared.models.card import Provenance


class Exposure(IntEnum):
    UNSEEN = 0
    VALIDATED = 1
    TRAINED = 2


def exposures(training: Provenance, dataset: Dataset) -> dict[str, Exposure]:
    """By patient, the greatest part that any of their cases had."""
    by_digest = dict.fromkeys(training.seen, Exposure.TRAINED)
    by_digest |= dict.fromkeys(training.validated, Exposure.VALIDATED)
    found = dict.fromkeys(dataset.patients, Exposure.UNSEEN)
    for case in dataset.cases:
        found[case.patient] = max(found[case.patient], by_digest.get(case.digest, Exposure.UNSEEN))
    return found


def seen_and_validated(
    trained: Sequence[Case], validated: Sequence[Case], parent: Provenance | None
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those two fields of a card, with its parent's."""
    learnt = {case.digest for case in trained}
    guided = {case.digest for case in validated}
    if parent:
        learnt |= set(parent.seen) - set(parent.validated)
        guided |= set(parent.validated)
    return tuple(sorted(learnt | guided)), tuple(sorted(guided - learnt))
