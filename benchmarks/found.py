"""Was the search worth it, and do inherited trials rank networks as training from scratch does?

A searched model's network, its starting network, and that one narrowed evenly are each trained
from scratch for the same steps, and compared by patient on the test set. Each then also inherits
from the trained starting network and is tuned briefly, as a trial is.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import segwright
from segwright.cli.printing import show_table
from segwright_searcher.planning.dense import DensePlanner
from segwright_searcher.strategies.weight_inheritance import TRIAL_RATE
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.queue.work import Work
from segwright_shared.training.recipe import Plan
from segwright_shared.training.tasks import Trial
from segwright_shared.workspace.paths import WEIGHTS, Workspace
from segwright_trainer.training.trial import run_trial

TRIAL_STEPS = 25


def narrowed(start, factor):
    blocks = (
        tuple(layer.replace(filters=max(round(layer.filters * factor), 1)) for layer in block)
        for block in start.blocks
    )
    return start.replace(blocks=tuple(blocks))


def by_patient(dataset, card):
    patients, scores = {case.id: case.patient for case in dataset.cases}, defaultdict(list)
    for case in card.scores.cases:
        scores[patients[case.case]].append(case.dice)
    return np.array([np.mean(scores[patient]) for patient in sorted(scores)])


def inherited_dice(workspace, dataset, plan, parent):
    rate = TRIAL_RATE * plan.recipe.learning_rate
    plan = plan.replace(recipe=plan.recipe.replace(steps=TRIAL_STEPS, learning_rate=rate))
    weights = str((parent.folder / WEIGHTS).relative_to(workspace.root))
    trial = Trial(
        dataset=dataset.name, plan=plan, fold=0, seed=1, seconds=600, initial_weights=weights
    )
    with tempfile.TemporaryDirectory() as folder:
        return run_trial(trial, Work(Path(folder))).dice


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--steps", type=int, default=1500)
    options = parser.parse_args()
    workspace = Workspace.from_settings()
    models = ModelRegistry(workspace)
    card = models.get(options.model).card
    dataset = DatasetRegistry(workspace).get(card.training.dataset)
    config = DensePlanner().config(dataset)
    recipe, start = DensePlanner().recipe(dataset, config), config.architecture

    def plan(architecture):
        return Plan(method=config.replace(architecture=architecture), recipe=recipe)

    found = card.method.architecture
    even = (narrowed(start, factor) for factor in np.arange(0.2, 1, 0.005))
    networks = {
        "start": start,
        "found": found,
        "even": min(even, key=lambda network: abs(plan(network).gmac - plan(found).gmac)),
        "third": narrowed(start, 1 / 3),
        "sixth": narrowed(start, 1 / 6),
    }
    trained = {}
    for name, architecture in networks.items():
        name_here = f"{name}-{options.steps}"
        if name_here not in models.names():
            config = {"architecture": architecture, "recipe": {"steps": options.steps}}
            segwright.train(dataset.name, name_here, budget="1d", config=config)
        trained[name] = models.get(name_here)
    rows, pairs = [], []
    for name, model in trained.items():
        change = by_patient(dataset, model.card) - by_patient(dataset, trained["start"].card)
        inherited = inherited_dice(workspace, dataset, plan(networks[name]), trained["start"])
        pairs.append((model.card.scores.dice.mean, inherited))
        paired = f"{change.mean():+.4f} ± {change.std(ddof=1) / len(change) ** 0.5:.4f}"
        rows.append(
            (name, f"{plan(networks[name]).gmac:.3f}", pairs[-1][0], paired, f"{inherited:.4f}")
        )
    show_table(("network", "GMAC", "test Dice", "beside start", "inherited trial's Dice"), rows)
    print(f"Spearman's rank correlation: {spearmanr(pairs).statistic:.2f}")


if __name__ == "__main__":
    main()
