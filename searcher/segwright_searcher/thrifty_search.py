"""The default search: the cheapest network that loses no accuracy, from inherited weights.

The starting network is trained first. In each iteration its perturbations inherit from the
policy's network and are tuned briefly on the same batches. The policy then steps, and its network
trains on. Last, the starting network gets as many steps, and the better reward wins.
"""

import itertools
import math

import numpy as np

from segwright_searcher.credit import Evidence
from segwright_searcher.iteration import run_iteration, trial_name
from segwright_searcher.policy import gradient_step, perturbations
from segwright_searcher.run import FINAL, Run
from segwright_searcher.spaces import space_around
from segwright_shared.architecture import Architecture
from segwright_shared.recipe import Plan
from segwright_shared.trainings import Trial

START_SHARE, FINAL_SHARE = 0.13, 0.45
"""Of the budget: for the starting network, and for the winner's training in full."""
WANTED_ITERATIONS, LEAST_ITERATIONS = 6, 2
"""To reach the least, the search may take half of the winner's time."""
PERTURBATIONS, MOST_PERTURBATIONS = 9, 42
TRIAL_STEPS = (5, 400)
POLICY_STEPS = 3
"""The policy's network trains this many times as long as a perturbation."""
TRIAL_RATE, POLICY_RATE = 0.25, 0.7
OVER_LIMIT_PRICE = 0.2
LASTING_SHARE = 0.5
"""Most of what narrowing costs a brief trial is won back by training, so the price then falls."""
START, CONTROL = "start", "control"


class ThriftySearch:
    def __init__(self, run: Run) -> None:
        self.run, self.settings = run, run.request.config.search
        self.start = run.plan.method.architecture
        self.space, self.policy = space_around(self.start)
        self.evidence = Evidence()
        self.rng = np.random.default_rng(run.request.seed)
        self.count, self.workers, self.inherited_steps = PERTURBATIONS, 1, 0
        run.update(start=self.start)
        seconds = START_SHARE * run.request.budget_s
        trial = self._keeper(run.trial(run.plan, -1, seconds, parent=run.order.weights))
        self.first = run.result("training the starting network", START, trial)
        self.parent, self.parent_plan, self.latest = START, run.plan, self.first

    def winner(self) -> tuple[Plan, str]:
        """The plan to train in full, and the weights to start it from."""
        run, stood_still = self.run, 0
        for number in itertools.count():
            steps, affordable = self._trial_steps(number)
            done = number == self.settings.iterations or stood_still >= 2
            done |= not affordable or run.has_begun(CONTROL) or run.has_begun(FINAL)
            if done and not run.has_begun(trial_name(number, 0)):
                break
            stood_still = 0 if self._iterate(number, steps).any() else stood_still + 1
        found = self.parent_plan.method.architecture
        if not run.search.iterations:
            run.note("The budget left no time to search, so this is the starting network.")
        elif found == self.start:
            run.note("The search found nothing better than its starting network, so kept that.")
        elif self._start_is_better():
            return run.plan, run.weights(CONTROL)
        return run.plan_with(found), run.weights(self.parent)

    def _iterate(self, number: int, trial_steps: int) -> np.ndarray:
        run, policy = self.run, self.policy
        count = self.settings.perturbations or self.count
        steps = perturbations(policy, self.space.sizes, count, self.rng)
        trials = [
            self._heir(self.space.architecture(policy + step), 2 * number, trial_steps, TRIAL_RATE)
            for step in steps
        ]
        outcome = run_iteration(run, number, self.parent_plan, trials, self._penalty)
        self.evidence.add(policy + steps, outcome.dice)
        rewards = self.evidence.rewards(
            policy, steps, lambda p: self._penalty(run.plan_with(self.space.architecture(p)))
        )
        step = gradient_step(steps, rewards)
        self.policy = policy + step

        name, architecture = f"{number:03}-policy", self.space.architecture(self.policy)
        heir = self._heir(architecture, 2 * number + 1, POLICY_STEPS * trial_steps, POLICY_RATE)
        self.latest = run.result(f"iteration {number + 1}", name, self._keeper(heir))
        self.parent, self.parent_plan = name, heir.plan
        self.inherited_steps += self.latest.steps
        self.workers = len({result.worker for result in outcome.results})
        if self.workers >= 0.75 * count:  # There may be more of them, standing idle.
            self.count = min(2 * self.count, MOST_PERTURBATIONS)
        return step

    def _start_is_better(self) -> bool:
        run = self.run
        trial = self._heir(self.start, -2, self.inherited_steps, POLICY_RATE)
        trial = self._keeper(trial.but(parent=run.weights(START)))
        control = run.result("comparing with the starting network", CONTROL, trial)
        saving = self._penalty(run.plan) - self._penalty(self.parent_plan)
        share = 1 if run.request.max_latency else LASTING_SHARE
        better = control.dice - self.latest.dice >= share * saving
        run.note(
            f"The network found needs {self.parent_plan.gmac / run.plan.gmac:.0%} of the starting "
            f"network's multiply-adds. After as many steps, its validation Dice was "
            f"{self.latest.dice:.3f} against {control.dice:.3f}."
            + (" That is no better, so the starting network is published." if better else "")
        )
        return better

    def _trial_steps(self, number: int) -> tuple[int, bool]:
        """How many steps a trial can have, and whether another iteration fits in the budget."""
        step_s = self.latest.training_s / max(self.latest.steps, 1)
        control_step_s = self.first.training_s / max(self.first.steps, 1)
        overhead_s = min(r.total_s - r.training_s for r in (self.first, self.latest))
        if number == 0:  # The first trial also loaded the dataset.
            overhead_s = min(overhead_s, 5 * step_s)
        rounds = math.ceil((self.settings.perturbations or self.count) / self.workers)
        left_s = self.run.seconds_left - FINAL_SHARE * self.run.request.budget_s
        left_s -= self.inherited_steps * control_step_s
        fixed_s = (rounds + 1) * overhead_s
        per_step_s = (rounds + POLICY_STEPS) * step_s + POLICY_STEPS * control_step_s
        iterations = max((self.settings.iterations or WANTED_ITERATIONS) - number, 1)
        steps = int(np.clip((left_s / iterations - fixed_s) / per_step_s, *TRIAL_STEPS))
        if number < LEAST_ITERATIONS:
            left_s += FINAL_SHARE / 2 * self.run.request.budget_s
        return steps, fixed_s + steps * per_step_s <= 1.1 * left_s

    def _penalty(self, plan: Plan) -> float:
        limit_s = self.run.request.max_latency
        if limit_s is None:
            return self.settings.price * math.log2(plan.gmac / self.run.plan.gmac)
        latency_s = (self.latest.latency_s or 0) * plan.gmac / self.parent_plan.gmac
        return OVER_LIMIT_PRICE * math.log2(max(latency_s / limit_s, 1))

    def _heir(self, architecture: Architecture, number: int, steps: int, rate: float) -> Trial:
        run = self.run
        rate *= run.plan.recipe.learning_rate
        plan = run.plan_with(architecture, steps=steps, learning_rate=rate)
        return run.trial(plan, number, run.request.budget_s / 4, parent=run.weights(self.parent))

    def _keeper(self, trial: Trial) -> Trial:
        return trial.but(keeps_weights=True, measures_latency=bool(self.run.request.max_latency))
