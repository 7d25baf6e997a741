"""Five-fold Dice on ACDC, and what the ensemble adds on M&Ms, which none of its networks has seen.

python -m benchmarks.folds --budget 20m
"""

import argparse
import os
from pathlib import Path
from statistics import fmean

import segwright
from segwright_inference.runtimes.onnx_runtime import onnx_runner
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.datasets.splits import spread
from segwright_shared.models.card import ModelCard
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import CARD, FOLD_MODEL, ONNX, TRIALS, Workspace
from segwright_trainer.publishing.scoring import dice_by_label, estimate, predicted

NNUNET_DICE = 0.915


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", required=True, help="for all five folds, such as 20m")
    parser.add_argument("--config", help="as `segwright train` takes")
    parser.add_argument("--cases", type=int, default=160, help="how many of M&Ms' to try it on")
    options = parser.parse_args()
    data = Path(os.environ.get("SEGWRIGHT_TEST_DATA", "../shared/data"))
    workspace = Workspace.from_settings()
    datasets = DatasetRegistry(workspace)
    for name in sorted({"acdc", "mnms"} - set(datasets.names())):
        segwright.add_dataset(name, data / name)

    done = segwright.train(
        "acdc", "folds", budget=options.budget, config=options.config, fold="all", ensemble=True
    )
    card = ModelRegistry(workspace).get(done.model).card
    print(f"ACDC: Dice {card.scores.dice.text(4)} on {card.scores.scored_on}.")
    print(f"nnU-Net's published five-fold Dice is {NNUNET_DICE}.")
    print("By fold:", card.facts["Dice by fold"], "Fold 0:", card.training.steps, "steps.")
    for name, scores in card.scores.labels.items():
        print(f"  {name}: {scores.dice.text(4)}")

    mnms = datasets.get("mnms")
    mnms = mnms.replace(cases=spread(mnms.cases, options.cases))
    folds = sorted((workspace.searches / done.id / TRIALS).glob(f"*/{FOLD_MODEL}"))
    alone = [dices(folder, datasets, mnms) for folder in folds]
    together = dices(ModelRegistry(workspace).get(done.model).folder, datasets, mnms)
    print("M&Ms, each network alone:", ", ".join(f"{fmean(each):.4f}" for each in alone))
    print("M&Ms, the ensemble:", estimate(list(zip(mnms.cases, together, strict=True))).text(4))
    gains = [ours - fmean(theirs) for ours, *theirs in zip(together, *alone, strict=True)]
    print("It adds", estimate(list(zip(mnms.cases, gains, strict=True))).text(4))


def dices(folder, datasets, dataset):
    config, runner = ModelCard.read(folder / CARD).method, onnx_runner(folder / ONNX)
    cases = (datasets.read_case(dataset, case) for case in dataset.cases)
    return [
        fmean(dice_by_label(predicted(study, truth, config, runner), truth, config).values())
        for study, truth in cases
    ]


if __name__ == "__main__":
    main()
