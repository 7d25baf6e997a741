"""How often each dataset's model asks for a review, on its own unseen scans and on the others'.

Datasets and models are kept in `SEGWRIGHT_HOME`, and those that are there already are used.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

import segwright
from segwright.cli.printing import show_table
from segwright_inference.measuring import measure
from segwright_inference.pipeline import segment_study
from segwright_inference.quality import doubts
from segwright_inference.runtimes.loading import load_runner
from segwright_inference.segmentation import Segmentation
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.datasets.splits import split, spread
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace

DATA = Path(os.environ.get("SEGWRIGHT_TEST_DATA", "../shared/data"))
NAMES = ("acdc", "mnms", "head_neck", "flair", "hippocampus")
FOREIGN_CASES = 4


def judged(model, study):
    """The result, and the checks' share of the time. A scan that is refused has neither."""
    started = time.perf_counter()
    try:
        prediction = segment_study(study, model.card.method, load_runner(model), Stopwatch())
    except segwright.InputError:
        return None, None
    segmentation = Segmentation(model.card, study, prediction.mask, None, prediction.confidence)
    segmented = time.perf_counter()
    doubts(segmentation)
    share = (time.perf_counter() - segmented) / (segmented - started)
    return measure(segmentation), share


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("models", nargs="*", default=NAMES)
    options, workspace = parser.parse_args(), Workspace.from_settings()
    datasets, models = DatasetRegistry(workspace), ModelRegistry(workspace)
    for name in set(NAMES) - set(datasets.names()):
        segwright.add_dataset(name, DATA / name)
    unseen, rows = {name: split(datasets.get(name), 0).test for name in NAMES}, []
    for name in options.models:
        if name not in models.names():
            segwright.train(name, name, config={"recipe": {"steps": options.steps}})
        model, counts = models.get(name), []
        for other in NAMES:
            cases = unseen[other] if other == name else spread(unseen[other], FOREIGN_CASES)
            studies = (datasets.read_case(datasets.get(other), case)[0] for case in cases)
            results, shares = zip(*(judged(model, study) for study in studies), strict=True)
            counts.append(f"{sum(not x or x.quality.review for x in results)} of {len(cases)}")
            if other == name:
                real = {each.case: each.dice for each in model.card.scores.cases}
                expected = (x.quality.expected_dice for x in results)
                errors = [abs(x - real[c.id]) for x, c in zip(expected, cases, strict=True) if x]
                own = f"{np.mean(errors):.3f}", f"{np.median(shares):.0%}"
                print(name, *(x.quality.reasons for x in results if x.quality.review), sep="\n  ")
        rows.append((name, f"{model.card.scores.dice.mean:.3f}", *counts, *own))
    show_table(("model", "Dice", *NAMES, "error of expected Dice", "checks / segmenting"), rows)


if __name__ == "__main__":
    main()
