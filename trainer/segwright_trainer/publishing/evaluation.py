"""Choose a network's postprocessing on the validation patients, and score it on the test ones."""

import math
import time
from pathlib import Path
from typing import Literal

import numpy as np

from segwright_inference.outputs.pictures.drawing import draw_slice
from segwright_inference.runtimes.onnx_runtime import Runner, onnx_runner
from segwright_shared.datasets.dataset import Case
from segwright_shared.errors import SegwrightError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.models.card import ModelCard, Scores
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.registry import ModelRegistry, PublishedModel
from segwright_shared.workspace.paths import WORST_CASES
from segwright_trainer.publishing.postprocessing import choose_postprocessing
from segwright_trainer.publishing.scoring import ScoredCase, predicted, score_case, summarise
from segwright_trainer.training.session import TrainingSession
from segwright_trainer.training.trial import served_seconds

PICTURES = 3
CHOOSING_PASSES = 3.5
"""Choosing the postprocessing costs about this many passes over its cases."""
MOST_CHOOSING_CASES = 20
SLOW_MACS_PER_S = 2e10


class FinalEvaluation:
    def __init__(self, session: TrainingSession, parent: ModelCard | None) -> None:
        self.session = session
        self.choosing = session.split.validation[:MOST_CHOOSING_CASES]
        self.cases = session.split.test or session.split.validation
        self.split: Literal["test", "validation", "training"]
        self.split = "test" if session.split.test else "validation"
        seen = set(parent.training.seen if parent else ())
        known = {case.patient for case in self.cases if case.digest in seen}
        if unseen := [case for case in self.cases if case.patient not in known]:
            self.cases = unseen
        else:
            self.split = "training"
        self.passes = len(self.cases) + CHOOSING_PASSES * len(self.choosing)

    def expected_s(self, budget_s: float) -> float:
        """The time to leave for `run` and publishing, from timing one case if that is quick."""
        session, config = self.session, self.session.config
        if not self.cases:
            return 3
        channels = config.preprocessing.network_channels
        voxels = np.median([math.prod(case.shape) for case in self.cases])
        case_s = voxels * config.architecture.macs_per_voxel(channels, config.classes)
        case_s /= SLOW_MACS_PER_S
        if case_s < budget_s / 20:
            case_s = served_seconds(session)
        return 3 + 1.1 * case_s * self.passes

    def run(self, runner: Runner, files: Path, budget_s: float) -> tuple[InferenceConfig, Scores]:
        """The config as it will be served, and its scores. The worst cases are drawn to `files`."""
        session = self.session
        deadline = time.monotonic() + 2 * budget_s

        def has_time() -> bool:
            session.work.check_cancelled()
            return time.monotonic() < deadline

        cases = [self._read(case) for case in self.choosing]
        config = choose_postprocessing(session.config, runner, session.dataset, cases, has_time)
        scored = self._score(config, runner)
        (files / WORST_CASES).mkdir()
        for rank, worst in enumerate(sorted(scored, key=lambda s: s.mean_dice)[:PICTURES]):
            self._draw(worst.case, config, runner, files / WORST_CASES / f"{rank}.png")
        return config, summarise(scored, config, self.split)

    def promotion_blocker(self, model: PublishedModel, models: ModelRegistry) -> str | None:
        """Why a new version should not take over its name: the current one does better."""
        new = model.card
        try:
            current = models.get(new.name)
        except SegwrightError:
            return None
        old = current.card
        if old.version == new.version or (not self.cases and old.reference == new.training.parent):
            return None
        keeps = f"{old.reference} keeps the name. To use {new.reference} instead, run "
        keeps += f"`segwright models promote {new.reference}`."
        if _task(old.method) != _task(new.method):
            return f"This version has other channels or labels, so {keeps}"
        old_dice = old.scores.dice.mean
        if self.cases:
            scored = self._score(old.method, onnx_runner(current.onnx))
            old_dice = summarise(scored, old.method, self.split).dice.mean
        if old_dice <= new.scores.dice.mean:
            return None
        return f"Its Dice is {new.scores.dice.mean:.3f} against {old_dice:.3f}, so {keeps}"

    def _read(self, case: Case) -> tuple[Study, Volume]:
        self.session.work.check_cancelled()
        return self.session.datasets.read_case(self.session.dataset, case)

    def _score(self, config: InferenceConfig, runner: Runner) -> list[ScoredCase]:
        return [score_case(case, *self._read(case), config, runner)[0] for case in self.cases]

    def _draw(self, case: Case, config: InferenceConfig, runner: Runner, path: Path) -> None:
        """The slice with the most wrong voxels."""
        study, truth = self._read(case)
        mask = predicted(study, truth, config, runner)
        wrong = np.moveaxis(mask.data != truth.data, truth.slice_axis, 0).sum(axis=(1, 2))
        draw_slice(study.channels[0], mask, config.scored_labels, int(wrong.argmax())).save(path)


def _task(config: InferenceConfig) -> tuple[int, list[tuple[int, str]]]:
    labels = [(label.value, label.name) for label in config.scored_labels]
    return len(config.preprocessing.channels), labels
