"""A lesion model on the whole heads that it was not trained on, under three tilings."""

import argparse

import numpy as np

from segwright.cli.printing import show_table
from segwright_inference.runtimes.loading import load_runner
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.datasets.splits import split
from segwright_shared.metrics.lesions import lesion_scores
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace
from segwright_trainer.publishing.scoring import predicted


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    workspace = Workspace.from_settings()
    model, datasets = (
        ModelRegistry(workspace).get(parser.parse_args().model),
        DatasetRegistry(workspace),
    )
    dataset, config = datasets.get(model.card.training.dataset), model.card.method
    _, validation, test = split(dataset, 0)
    cases = [datasets.read_case(dataset, case) for case in test or validation]
    tilings = {
        f"the card's window, {config.patching.window}": config.patching,
        "one pass": config.patching.replace(window=(1024,) * 3),
        "the paper's rule": config.patching.replace(paper_rule=True),
    }
    rows = []
    for name, patching in tilings.items():
        tiled, network = config.replace(patching=patching), load_runner(model)
        scores = [lesion_scores(predicted(*case, tiled, network), case[1]) for case in cases]
        means = np.mean([(each.dice, each.lesion_recall, each.lesion_f1) for each in scores], 0)
        rows.append((name, *(f"{mean:.3f}" for mean in means)))
    show_table(("tiling", "Dice", "lesion recall", "lesion F1"), rows)


if __name__ == "__main__":
    main()
