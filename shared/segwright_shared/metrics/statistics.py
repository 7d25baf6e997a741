"""Statistics over cases. One patient's cases are not independent, so patients count whole."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

BOOTSTRAP_DRAWS = 2000

Sample = Iterable[tuple[str, float]]
"""Each case's patient, and its value."""


def interval_of_mean(sample: Sample) -> tuple[float, float] | tuple[None, None]:
    """The 95 % percentile bootstrap interval. It takes two patients."""
    sums, counts = _by_patient(sample)
    if len(sums) < 2:
        return None, None
    draws = np.random.default_rng(0).integers(len(sums), size=(BOOTSTRAP_DRAWS, len(sums)))
    low, high = np.percentile(sums[draws].sum(1) / counts[draws].sum(1), (2.5, 97.5))
    return float(low), float(high)


def signed_rank_p(differences: Sample) -> float | None:
    """Wilcoxon's two-sided test, of each patient's mean. It takes two patients."""
    from scipy.stats import wilcoxon

    sums, counts = _by_patient(differences)
    if len(sums) < 2:
        return None
    means = (sums / counts).round(12)  # Or rounding errors would break ties.
    return float(wilcoxon(means).pvalue) if np.count_nonzero(means) > 1 else 1.0


def _by_patient(sample: Sample) -> np.ndarray:
    """Each one's sum, and each one's count."""
    values = defaultdict(list)
    for patient, value in sample:
        values[patient].append(value)
    return np.reshape([(sum(own), len(own)) for own in values.values()], (-1, 2)).T
