"""A lesion model on the whole heads that it was not trained on, under three tilings."""

import argparse

import numpy as np

from segwright.cli.printing import show_table
from segwright_inference.runtime import load_network
from segwright_shared.datasets import Datasets
from segwright_shared.datasets.patients import split
from segwright_shared.lesion_metrics import lesion_scores
from segwright_shared.models import Models
from segwright_shared.workspace import Workspace
from segwright_trainer.scoring import predicted


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    workspace = Workspace.from_settings()
    model, datasets = Models(workspace).get(parser.parse_args().model), Datasets(workspace)
    dataset, method = datasets.get(model.card.training.dataset), model.card.method
    _, validation, test = split(dataset, 0)
    cases = [datasets.read_case(dataset, case) for case in test or validation]
    tilings = {
        f"the card's window, {method.patching.window}": method.patching,
        "one pass": method.patching.but(window=(1024,) * 3),
        "the paper's rule": method.patching.but(paper_rule=True),
    }
    rows = []
    for name, patching in tilings.items():
        tiled, network = method.but(patching=patching), load_network(model)
        scores = [lesion_scores(predicted(*case, tiled, network), case[1]) for case in cases]
        means = np.mean([(each.dice, each.lesion_recall, each.lesion_f1) for each in scores], 0)
        rows.append((name, *(f"{mean:.3f}" for mean in means)))
    show_table(("tiling", "Dice", "lesion recall", "lesion F1"), rows)


if __name__ == "__main__":
    main()
