"""The time that must be left for what follows training, and whether a choice still fits in it."""

import math
import time
from collections.abc import Sequence

import numpy as np

from segwright_shared.datasets.dataset import Case
from segwright_trainer.training.session import TrainingSession
from segwright_trainer.training.trial import served_seconds

SHARE_OF_BUDGET = 0.08
"""All that follows training gets this much, unless the scoring alone needs more."""
FIXED_S = 2.0
"""For the export, the pictures and the card. The choices get as much, however late they start."""
SCORING_COST = 1.2
"""Distances and pictures make scoring a case take so much longer than choosing on it."""
MACS_PER_S = 5e10
SCAN_VOXELS_PER_S = 2e7
"""For all that is done on the scan's own grid: reading, resampling and scoring."""
PROBE_S = 0.1


class Schedule:
    """Passes over `choosing` cases, and then `scorings` of one, each case in about `case_s`."""

    def __init__(self, budget_s: float, case_s: float, choosing: int, scorings: int) -> None:
        self.most_s, self.deadline = SHARE_OF_BUDGET * budget_s, math.inf
        self.pass_s = self.next_pass_s = case_s * choosing
        self.scoring_passes, self.is_timed = SCORING_COST * scorings / choosing, False

    @property
    def scoring_s(self) -> float:
        return FIXED_S + self.scoring_passes * self.pass_s

    def reserved_s(self, passes: float) -> float:
        """For the scoring, and for as much of so many passes as the budget can spare."""
        return max(self.scoring_s, min(self.scoring_s + passes * self.pass_s, self.most_s))

    def begin(self, left_s: float) -> None:
        least_s = FIXED_S + self.scoring_s
        self.deadline = time.monotonic() + max(least_s, min(left_s, self.most_s))

    def note_pass(self, seconds: float) -> None:
        """The first shows how busy the machine is by now. Later ones often reuse its logits."""
        self.pass_s = self.pass_s if self.is_timed else seconds
        self.next_pass_s, self.is_timed = seconds, True

    def has_time(self, passes: int = 1) -> bool:
        """Whether so many more passes would end nearer to the deadline than one fewer."""
        needed_s = (passes - 0.5) * self.next_pass_s + self.scoring_s
        return time.monotonic() + needed_s < self.deadline


def case_seconds(session: TrainingSession, cases: Sequence[Case], budget_s: float) -> float:
    """To read, segment and score a case like these. One is timed, if that is quick."""
    config, slowdown = session.config, _slowdown()
    voxels = np.median([math.prod(case.shape) for case in session.sampler.cases])
    channels = config.preprocessing.network_channels
    network_s = voxels * config.architecture.macs_per_voxel(channels, config.classes) / MACS_PER_S
    network_s = served_seconds(session) if network_s < budget_s / 100 else slowdown * network_s
    scan_voxels = np.median([math.prod(case.shape) for case in cases])
    return float(network_s + slowdown * scan_voxels / SCAN_VOXELS_PER_S)


def _slowdown() -> float:
    """1 on an idle machine, and 2 where a thread gets half of a core."""
    started, used = time.perf_counter(), time.thread_time()
    while time.thread_time() - used < PROBE_S:
        pass
    return (time.perf_counter() - started) / PROBE_S
