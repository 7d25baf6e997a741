"""The time that must be left for what follows training, and whether a choice still fits in it."""

import math
import time
from collections.abc import Sequence

import numpy as np

from segwright_shared.datasets.dataset import Case
from segwright_trainer.training.session import TrainingSession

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
TIMING_SHARE = 0.04
"""Of the budget, at most, for timing a case."""


class Schedule:
    """`passes` over `choosing` cases are wanted, and then `scorings` of one must follow."""

    def __init__(
        self, budget_s: float, case_s: float, choosing: int, passes: float, scorings: int
    ) -> None:
        self.budget_s, self.choosing, self.passes = budget_s, choosing, passes
        self.scorings, self.deadline = scorings, math.inf
        self.expect(case_s)

    def expect(self, case_s: float) -> None:
        self.case_s, self.next_pass_s, self.has_passed = case_s, case_s * self.choosing, False

    @property
    def can_time_a_case(self) -> bool:
        return self.case_s < TIMING_SHARE * self.budget_s

    @property
    def scoring_s(self) -> float:
        return FIXED_S + SCORING_COST * self.case_s * self.scorings

    @property
    def reserved_s(self) -> float:
        """For the scoring, and for as many of the passes as the budget can spare."""
        wanted_s = self.scoring_s + self.passes * self.choosing * self.case_s
        return max(self.scoring_s, min(wanted_s, SHARE_OF_BUDGET * self.budget_s))

    def begin(self, left_s: float) -> None:
        least_s, most_s = FIXED_S + self.scoring_s, SHARE_OF_BUDGET * self.budget_s
        self.deadline = time.monotonic() + max(least_s, min(left_s, most_s))

    def note_pass(self, seconds: float) -> None:
        """The first shows how busy the machine is by now. Later ones often reuse its logits."""
        self.case_s = self.case_s if self.has_passed else seconds / self.choosing
        self.next_pass_s, self.has_passed = seconds, True

    def has_time(self, passes: int = 1) -> bool:
        """Whether so many more passes would end nearer to the deadline than one fewer."""
        needed_s = (passes - 0.5) * self.next_pass_s + self.scoring_s
        return time.monotonic() + needed_s < self.deadline


def estimated_case_s(session: TrainingSession, cases: Sequence[Case]) -> float:
    """To read, segment and score a case like these, on a CPU as busy as this one is now."""
    config = session.config
    voxels = np.median([math.prod(case.shape) for case in session.sampler.cases])
    channels = config.preprocessing.network_channels
    macs = voxels * config.architecture.macs_per_voxel(channels, config.classes)
    scan_voxels = np.median([math.prod(case.shape) for case in cases])
    return _slowdown() * float(macs / MACS_PER_S + scan_voxels / SCAN_VOXELS_PER_S)


def _slowdown() -> float:
    """1 on an idle machine, and 2 where a thread gets half of a core."""
    started, used = time.perf_counter(), time.thread_time()
    while time.thread_time() - used < PROBE_S:
        pass
    return (time.perf_counter() - started) / PROBE_S
