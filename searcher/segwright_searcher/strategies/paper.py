"""The search as Mortazi and Bagci give it: every trial from scratch, and Dice as the reward."""

import itertools

import numpy as np

from segwright_searcher.planning.planner import planner_for
from segwright_searcher.run import SearchRun
from segwright_searcher.strategies.iteration import run_iteration, trial_name
from segwright_searcher.strategies.policy import gradient_step, perturbations
from segwright_shared.training.recipe import Augmentation, Plan

PERTURBATIONS = 42
EPOCHS, REWARDED_EPOCHS = 50, 5
STEADY_ITERATIONS, STEADY_REWARD = 3, 0.002
SEARCH_SHARE = 0.7
"""Of a budget, where one is given. Trials are cut short so that one worker could end two rounds."""


def paper_search(run: SearchRun) -> Plan:
    settings, start = run.request.config.search, run.plan.method.architecture
    space = planner_for(start.kind).paper_space(start)
    rng = np.random.default_rng(run.request.seed)
    policy = rng.integers(space.sizes)
    run.update(start=space.architecture(policy))
    count, epoch = settings.perturbations or PERTURBATIONS, run.spec.steps_per_epoch
    trial_s = SEARCH_SHARE * run.request.budget_s / (2 * count)
    recipe = {"steps": EPOCHS * epoch, "augmentation": Augmentation()}
    took_s, cut_short = 0.0, False
    for number in itertools.count():
        before_s = run.seconds_left
        no_time = before_s - took_s < (1 - SEARCH_SHARE) * run.request.budget_s and number > 0
        stop = no_time or number == settings.iterations or _is_steady(run) or run.has_winner
        if stop and not run.has_begun(trial_name(number, 0)):
            break
        steps = perturbations(policy, space.sizes, count, rng)
        trials = [
            run.trial(
                run.plan_with(space.architecture(policy + step), **recipe),
                number,
                trial_s,
                validations=REWARDED_EPOCHS,
                validation_steps=epoch,
            )
            for step in steps
        ]
        centre = run.plan_with(space.architecture(policy))
        outcome = run_iteration(run, number, centre, trials, penalty=lambda _: 0)
        policy = policy + gradient_step(steps, outcome.rewards)
        took_s = before_s - run.seconds_left
        cut_short |= any(result.steps < EPOCHS * epoch for result in outcome.results)
    if cut_short:
        run.note(f"The budget cut trials short of the paper's {EPOCHS} epochs.")
    return run.plan_with(space.architecture(policy))


def _is_steady(run: SearchRun) -> bool:
    recent = [iteration.mean_reward for iteration in run.search.iterations[-STEADY_ITERATIONS:]]
    return len(recent) == STEADY_ITERATIONS and max(recent) - min(recent) < STEADY_REWARD
