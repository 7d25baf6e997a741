"""The default search: the cheapest network that loses no accuracy, from inherited weights.

The starting network is trained first. In each iteration, perturbations inherit from the policy's
network and are tuned briefly on the same batches. A `DiceSurrogate` that is fitted to all the
trials so far then steers the policy's step. The policy's network and the starting one, which is the
control, train on side by side, so that they can be compared after equal training.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from segwright_searcher.planning.planner import planner_for
from segwright_searcher.progress import Landmark
from segwright_searcher.run import SearchRun
from segwright_searcher.strategies.iteration import run_iteration, trial_name
from segwright_searcher.strategies.policy import gradient_step, perturbations
from segwright_searcher.strategies.surrogate import DiceSurrogate, doublings_of_cost
from segwright_shared.training.recipe import Plan
from segwright_shared.training.tasks import Trained, Trial, TrialResult

START_SHARE, FINAL_SHARE = 0.18, 0.56
"""Of the budget: for the starting network, and for the winner's training in full."""
WANTED_ITERATIONS, LEAST_ITERATIONS = 5, 2
"""To run the least number of iterations, the search may take half of the winner's time."""
PERTURBATIONS, MOST_PERTURBATIONS = 9, 42
TRIAL_STEPS = (5, 400)
POLICY_STEPS = 3
"""The policy's network trains this many times as long as a perturbation."""
TRIAL_RATE, POLICY_RATE = 0.2, 0.5
OVER_LIMIT_PRICE = 0.2
TOLERATED_LOSS = 0.005
"""The Dice that no saving is worth, unless a latency limit demands it."""


class TrainedNetwork(NamedTuple):
    """A trial whose weights were kept. `total` is its training with its ancestors'."""

    name: str
    plan: Plan
    result: TrialResult
    total: Trained


class WeightInheritanceSearch:
    def __init__(self, run: SearchRun) -> None:
        self.run, self.settings = run, run.request.config.search
        architecture = run.plan.method.architecture
        self.space, self.policy = planner_for(architecture.kind).space(architecture)
        self.surrogate = DiceSurrogate()
        self.rng = np.random.default_rng(run.request.seed)
        self.count, self.workers = self.settings.perturbations or PERTURBATIONS, 1
        run.update(start=architecture)
        trial = run.trial(
            run.plan,
            -1,
            START_SHARE * run.request.budget_s,
            initial_weights=run.spec.initial_weights,
        )
        (start,) = self._train_and_keep(
            "training the starting network", {"start": trial}, [Trained()]
        )
        self.candidate = self.control = start
        self.pairs: list[tuple[TrainedNetwork, TrainedNetwork]] = []

    def winner(self) -> tuple[Plan, str, Trained]:
        """The plan to train in full, the weights to start it from, and what they have had."""
        run, stood_still = self.run, 0
        for number in itertools.count():
            steps, affordable = self._trial_steps(number)
            fell_behind = sum(not self._matches_control(*pair) for pair in self.pairs[-2:])
            converged = max(stood_still, fell_behind) >= 2
            done = number == self.settings.iterations or converged or not affordable
            if (done or run.has_winner) and not run.has_begun(trial_name(number, 0)):
                break
            step = self._gradient(number, steps)
            stood_still = 0 if step.any() else stood_still + 1
            self._advance(number, step, POLICY_STEPS * steps)
        best = self._best()
        control = next((pair[1] for pair in self.pairs if pair[0] is best), self.control)
        ends = {"start": control, "winner": best}
        run.update(
            landmarks={k: Landmark(gmac=x.plan.gmac, dice=x.result.dice) for k, x in ends.items()}
        )
        return run.plan_with(best.plan.method.architecture), run.weights(best.name), best.total

    def _gradient(self, number: int, trial_steps: int) -> np.ndarray:
        policy = self.policy
        steps = perturbations(policy, self.space.sizes, self.count, self.rng)
        trials = [
            self._child_trial(
                self.candidate, self._plan(policy + step), 2 * number, trial_steps, TRIAL_RATE
            )
            for step in steps
        ]
        outcome = run_iteration(self.run, number, self.candidate.plan, trials, self._penalty)
        self.workers = len({result.worker for result in outcome.results})
        if not self.settings.perturbations:
            self.count = min(self._count_for_all_workers(), MOST_PERTURBATIONS)
        self.surrogate.add(policy + steps, outcome.dice)
        rewards = self.surrogate.rewards(policy, steps, lambda p: self._penalty(self._plan(p)))
        return gradient_step(steps, rewards)

    def _count_for_all_workers(self) -> int:
        if self.workers >= 0.75 * self.count:  # More may be standing idle.
            return 2 * self.count
        return math.ceil(self.count / self.workers) * self.workers

    def _advance(self, number: int, step: np.ndarray, steps: int) -> None:
        """If either network fails to train, both stay as they were."""
        lines = {
            f"{number:03}-policy": (self.candidate, self._plan(self.policy + step)),
            f"{number:03}-control": (self.control, self.run.plan),
        }
        trials = {
            n: self._child_trial(*line, 2 * number + 1, steps, POLICY_RATE)
            for n, line in lines.items()
        }
        if len(
            trained := self._train_and_keep(
                f"iteration {number + 1}", trials, [self.candidate.total, self.control.total]
            )
        ) == len(trials):
            self.policy, (self.candidate, self.control) = self.policy + step, trained
            self.pairs.append((self.candidate, self.control))

    def _best(self) -> TrainedNetwork:
        """Of the policies that matched the control's Dice, the one whose reward beats it most."""
        run = self.run

        def advantage(pair: tuple[TrainedNetwork, TrainedNetwork]) -> float:
            ours, theirs = (t.result.dice - self._penalty(t.plan) for t in pair)
            return ours - theirs if self._matches_control(*pair) else 0

        if not self.pairs:
            run.note("The budget left no time to search, so this is the starting network.")
            return self.control
        candidate, control = best = max(self.pairs, key=advantage)
        if advantage(best) <= 0 or candidate.plan.method == control.plan.method:
            run.note("The search did not beat its starting network, so that one is published.")
            return self.control
        share = candidate.plan.gmac / control.plan.gmac
        run.note(
            f"The network found needs {share:.0%} of the starting "
            f"network's multiply-adds. Before training in full, its validation Dice was "
            f"{candidate.result.dice:.3f} against {control.result.dice:.3f}."
        )
        return candidate

    def _matches_control(self, candidate: TrainedNetwork, control: TrainedNetwork) -> bool:
        limited = self.run.request.max_latency is not None
        return limited or control.result.dice - candidate.result.dice < TOLERATED_LOSS

    def _trial_steps(self, number: int) -> tuple[int, bool]:
        """How many steps a trial can have, and whether another iteration fits in the budget."""
        results = self.candidate.result, self.control.result
        step_s, control_step_s = (result.training_s / max(result.steps, 1) for result in results)
        overhead_s = min(result.total_s - result.training_s for result in results)
        if number == 0:  # The first trial also loaded the dataset.
            overhead_s = min(overhead_s, 5 * step_s)
        rounds = math.ceil(self.count / self.workers)
        pair_step_s = step_s + control_step_s if self.workers == 1 else max(step_s, control_step_s)
        fixed_s, per_step_s = (
            (rounds + 2) * overhead_s,
            rounds * step_s + POLICY_STEPS * pair_step_s,
        )
        reserve_s = FINAL_SHARE * self.run.request.budget_s
        left_s = self.run.seconds_left - reserve_s
        iterations = max((self.settings.iterations or WANTED_ITERATIONS) - number, 1)
        steps = int(np.clip((left_s / iterations - fixed_s) / per_step_s, *TRIAL_STEPS))
        left_s += reserve_s / 2 if number < LEAST_ITERATIONS else 0
        return steps, fixed_s + steps * per_step_s <= 1.1 * left_s

    def _penalty(self, plan: Plan) -> float:
        limit_s = self.run.request.max_latency
        if limit_s is None:
            ends = plan.method.preprocessing.network_channels, plan.method.classes
            ours, start = (
                doublings_of_cost(p.method.architecture, *ends) for p in (plan, self.run.plan)
            )
            return self.settings.price * (ours - start)
        latency_s = (self.candidate.result.latency_s or 0) * plan.gmac / self.candidate.plan.gmac
        return OVER_LIMIT_PRICE * math.log2(max(latency_s / limit_s, 1))

    def _plan(self, policy: np.ndarray) -> Plan:
        return self.run.plan_with(self.space.architecture(policy))

    def _child_trial(
        self, parent: TrainedNetwork, plan: Plan, number: int, steps: int, rate: float
    ) -> Trial:
        run = self.run
        recipe = plan.recipe.replace(steps=steps, learning_rate=rate * plan.recipe.learning_rate)
        most_s = run.request.budget_s / 4
        return run.trial(
            plan.replace(recipe=recipe), number, most_s, initial_weights=run.weights(parent.name)
        )

    def _train_and_keep(
        self, stage: str, trials: dict[str, Trial], before: list[Trained]
    ) -> list[TrainedNetwork]:
        timed = self.run.request.max_latency is not None
        trials = {
            n: t.replace(keeps_weights=True, measures_latency=timed) for n, t in trials.items()
        }
        results = self.run.results(stage, trials)
        return [
            TrainedNetwork(
                name,
                trial.plan,
                result,
                Trained(steps=had.steps + result.steps, seconds=had.seconds + result.training_s),
            )
            for (name, trial), result, had in zip(trials.items(), results, before, strict=True)
            if not isinstance(result, str)
        ]
