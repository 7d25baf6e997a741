"""One iteration's perturbations, sent out as trials and recorded."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from segwright_searcher.progress import Iteration, TrialSummary
from segwright_searcher.run import SearchRun
from segwright_searcher.strategies.policy import with_failures_lowest
from segwright_shared.training.recipe import Plan
from segwright_shared.training.tasks import Trial, TrialResult


class IterationResult(NamedTuple):
    """One Dice and reward for each trial, and the results of those that did not fail."""

    dice: np.ndarray
    rewards: np.ndarray
    results: list[TrialResult]


def trial_name(iteration: int, index: int) -> str:
    return f"{iteration:03}-{index:03}"


def run_iteration(
    run: SearchRun,
    number: int,
    centre: Plan,
    trials: Sequence[Trial],
    penalty: Callable[[Plan], float],
) -> IterationResult:
    named = {trial_name(number, index): trial for index, trial in enumerate(trials)}
    outcomes = run.results(f"iteration {number + 1}", named)
    dice = np.array([np.nan if isinstance(o, str) else o.dice for o in outcomes])
    penalties = np.array([penalty(trial.plan) for trial in trials])
    rewards = with_failures_lowest(dice - penalties)
    summaries = [
        TrialSummary(
            id=name,
            iteration=number,
            dice=None if isinstance(outcome, str) else outcome.dice,
            gmac=trial.plan.gmac,
            reward=reward,
            error=outcome if isinstance(outcome, str) else None,
        )
        for (name, trial), outcome, reward in zip(named.items(), outcomes, rewards, strict=True)
    ]
    summary = Iteration(
        architecture=centre.method.architecture,
        gmac=centre.gmac,
        mean_reward=rewards.mean(),
        best_reward=rewards.max(),
    )
    run.update(
        trials=[*run.search.trials, *summaries],
        iterations=[*run.search.iterations, summary],
        iterations_done=number + 1,
    )
    return IterationResult(
        rewards + penalties, rewards, [o for o in outcomes if not isinstance(o, str)]
    )
