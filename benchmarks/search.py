"""The search beside random search and Optuna's TPE, at an equal number of trials.

The objective is synthetic. Each layer of the starting network needs a width, drawn by the seed,
below which Dice falls off. A trial sees that Dice plus noise of the size that real trials have.
The figure is the regret: how far the chosen network's true reward lies below the best one's.
"""

import argparse
import math

import numpy as np
import optuna

from segwright.cli.printing import show_table
from segwright_searcher.planning.dense import DensePlanner, starting_network
from segwright_searcher.request import SearchSettings
from segwright_searcher.strategies.policy import gradient_step, perturbations
from segwright_searcher.strategies.surrogate import DiceSurrogate, doublings_of_cost
from segwright_searcher.strategies.weight_inheritance import PERTURBATIONS

SPACE, START = DensePlanner().space(starting_network(2, 5))
NEAR = 2
NOISE = 0.003


class Objective:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.needs = self.widths(START) * np.exp(self.rng.normal(-0.4, 0.6, len(START)))
        self.stakes = self.rng.lognormal(math.log(0.015), 0.8, len(START))
        self.penalties = {}

    def widths(self, policy):
        return np.array([values[i] for values, i in zip(SPACE.choices, policy, strict=True)])

    def penalty(self, policy):
        if (key := tuple(policy)) not in self.penalties:
            cost = doublings_of_cost(SPACE.architecture(policy), 3, 4)
            self.penalties[key] = SearchSettings().price * cost
        return self.penalties[key]

    def dice(self, policy):
        return 0.92 - (self.stakes * np.exp(-3 * self.widths(policy) / self.needs)).sum()

    def reward(self, policy):
        return self.dice(policy) - self.penalty(policy)

    def trial(self, policy):
        return self.reward(policy) + self.rng.normal(0, NOISE)

    def best(self):
        """By exact ascent along one dimension at a time."""
        policy = START.copy()
        for dimension in list(range(len(policy))) * 4:
            others = np.tile(policy, (SPACE.sizes[dimension], 1))
            others[:, dimension] = range(len(others))
            policy = max(others, key=self.reward)
        return self.reward(policy)


def gradient(objective, trials, rng, credited=True):
    """An iteration is charged two trials more: the policy's own network, and the control."""
    policy, evidence = START, DiceSurrogate()
    for _ in range(trials // (PERTURBATIONS + 2)):
        steps = perturbations(policy, SPACE.sizes, PERTURBATIONS, rng)
        rewards = np.array([objective.trial(tried) for tried in policy + steps])
        if credited:
            evidence.add(policy + steps, rewards + [objective.penalty(p) for p in policy + steps])
            rewards = evidence.rewards(policy, steps, objective.penalty)
        policy = policy + gradient_step(steps, rewards)
    return policy


def ranges(reach):
    return np.maximum(START - reach, 0), np.minimum(START + reach, SPACE.sizes - 1)


def random_search(objective, trials, rng, reach):
    drawn = rng.integers(*ranges(reach), (trials - 1, len(START)), endpoint=True)
    return max([START, *drawn], key=objective.trial)


def tpe(objective, trials, rng, reach):
    bounds = {
        str(n): tuple(map(int, pair)) for n, pair in enumerate(zip(*ranges(reach), strict=True))
    }
    sampler = optuna.samplers.TPESampler(seed=int(rng.integers(2**31)))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial(dict(zip(bounds, START.tolist(), strict=True)))
    study.optimize(
        lambda t: objective.trial([t.suggest_int(n, *b) for n, b in bounds.items()]), trials
    )
    return np.array([study.best_params[name] for name in bounds])


METHODS = {
    "Segwright": gradient,
    "the paper's rule on raw rewards": lambda *given: gradient(*given, credited=False),
    "random search": lambda *given: random_search(*given, reach=99),
    f"random search within {NEAR} steps": lambda *given: random_search(*given, reach=NEAR),
    "TPE": lambda *given: tpe(*given, reach=99),
    f"TPE within {NEAR} steps": lambda *given: tpe(*given, reach=NEAR),
    "the starting network": lambda *_: START,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--trials", type=int, default=66)
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    regrets = {name: [] for name in METHODS}
    for seed in range(options.seeds):
        objective = Objective(seed)
        best = objective.best()
        for name, method in METHODS.items():
            found = method(objective, options.trials, np.random.default_rng(seed))
            regrets[name].append(best - objective.reward(found))
    ours = np.array(regrets["Segwright"])
    rows = (
        (name, f"{np.mean(r):.4f}", f"{np.std(r) / len(r) ** 0.5:.4f}", (ours < r).sum())
        for name, r in regrets.items()
    )
    show_table((f"{options.trials} trials", "regret", "standard error", "seeds that we win"), rows)


if __name__ == "__main__":
    main()
