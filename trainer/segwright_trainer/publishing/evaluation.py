"""Choose a network's postprocessing on the validation patients, and score it on the test ones."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from segwright_inference.graphs.int8 import int8_graph
from segwright_inference.graphs.layers import read_layers
from segwright_inference.outputs.pictures.errors import draw_errors
from segwright_inference.runtimes.onnx_runtime import (
    Runner,
    onnx_runner,
    onnx_session,
    session_runner,
)
from segwright_shared.datasets.dataset import Case
from segwright_shared.datasets.splits import spread
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.labels import values_by_name
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.limits import Calibration
from segwright_shared.models.registry import PublishedModel
from segwright_shared.models.scores import UNLEARNT_DICE, Estimate, ParentScores, Scores, SplitName
from segwright_shared.workspace.paths import CPU_ONNX, ONNX, WORST_CASES
from segwright_trainer.publishing.exposure import Exposure, exposures
from segwright_trainer.publishing.postprocessing import (
    choose_postprocessing,
    harmless_part,
    with_cascade,
)
from segwright_trainer.publishing.schedule import Schedule, estimated_case_s
from segwright_trainer.publishing.scoring import (
    ScoredCase,
    dice_by_label,
    estimate,
    predicted,
    score_case,
    summarise,
)
from segwright_trainer.training.session import TrainingSession
from segwright_trainer.training.trial import served

PICTURES = 3
CHOOSING_CASES = (6, 20)
"""The least and the most. Training cases make up the least, where validation has fewer."""
CHOOSING_PASSES, PRECISION_PASSES = 3.5, 1.5
"""Choosing every step, or only the precision, costs about so many passes over the cases."""
CALIBRATION_VOXELS, CALIBRATION_BATCHES = 2e6, 16

KeepMask = Callable[[ScoredCase, Volume], None]
"""Is given each case's scores, and its mask as users would be shown it."""


class Evaluated(NamedTuple):
    config: InferenceConfig
    scores: Scores
    calibration: Calibration | None


@dataclass(frozen=True)
class CaseReader:
    """Reads each case when its turn comes: a few large scans would fill the memory."""

    read: Callable[[Case], tuple[Study, Volume]]
    cases: Sequence[Case]
    schedule: Schedule

    def __iter__(self) -> Iterator[tuple[Study, Volume]]:
        started = time.monotonic()
        yield from map(self.read, self.cases)
        self.schedule.note_pass(time.monotonic() - started)


class FinalEvaluation:
    """`cases` are those that are scored. Patients whom a `parent` has seen are left out of them."""

    def __init__(self, session: TrainingSession, parent: PublishedModel | None) -> None:
        self.session, self.parent = session, parent
        training, validation, test = session.split
        least, most = CHOOSING_CASES
        self.choosing = spread(_by_size(validation), most)
        self.choosing += spread(_by_size(training), least - len(validation))
        # So few cases could not improve on what the parent's own validation chose.
        self.inherits_steps = parent is not None and len({c.patient for c in validation}) < least

        self.cases = test or validation
        self.split: SplitName = "test" if test else "validation"
        if parent:
            seen = exposures(parent.card.training, session.dataset)
            worst = Exposure.UNSEEN if test else Exposure.VALIDATED
            if unseen := [case for case in self.cases if seen[case.patient] <= worst]:
                self.cases = unseen
            else:
                self.split = "training"

    def schedule(self, budget_s: float, has_rival: bool) -> Schedule:
        """A parent is scored too, and so is a rival for the name."""
        scorings = len(self.cases) * (1 + bool(self.parent) + has_rival)
        passes = PRECISION_PASSES if self.inherits_steps else CHOOSING_PASSES
        case_s = estimated_case_s(self.session, self.choosing)
        return Schedule(budget_s, case_s, len(self.choosing), passes, scorings)

    def timed_case_s(self) -> float:
        """For a case of middling size, with the network as far as it has been trained."""
        cases = sorted(self.choosing, key=lambda case: math.prod(case.shape))
        with served(self.session) as runner:
            started = time.monotonic()
            self._dice(cases[len(cases) // 2], with_cascade(self.session.config), runner)
            return time.monotonic() - started

    def run(self, files: Path, schedule: Schedule, keep: KeepMask | None = None) -> Evaluated:
        """The config as it will be served, and its scores. The worst cases are drawn to `files`."""
        session, config = self.session, with_cascade(self.session.config)
        if self.parent and self.inherits_steps:
            steps = harmless_part(self.parent.card.method.refinement, config, session.dataset)
            config = config.replace(refinement=steps)
        config = self.chosen(config, files / ONNX, schedule)
        runner = onnx_runner(files / ONNX)
        scored, worst = [], []
        for case in self.cases:
            study, truth = self._read(case)
            scores, mask, shown = score_case(case, study, truth, config, runner)
            scored.append(scores)
            if keep:
                keep(scores, shown)
            if sum(other.mean_dice <= scores.mean_dice for other in scored) <= PICTURES:
                picture = draw_errors(study.channels[0], mask, truth, config.scored_labels)
                worst.append((scores.mean_dice, picture))
        (files / WORST_CASES).mkdir()
        for rank, (_, picture) in enumerate(sorted(worst, key=lambda pair: pair[0])[:PICTURES]):
            picture.save(files / WORST_CASES / f"{rank}.png", compress_level=1)

        summary = summarise(scored, config, self.split).replace(
            unlearnt=self._unlearnt(scored, config, runner), parent=self._parent_scores()
        )
        return Evaluated(config, summary, calibration_of(scored, self.split))

    def mean_dice(self, config: InferenceConfig, runner: Runner, cases: Sequence[Case]) -> float:
        by_case = (self._dice(case, config, runner).values() or [1] for case in cases)
        return fmean(round(fmean(dices), 4) for dices in by_case)

    def chosen(self, config: InferenceConfig, path: Path, schedule: Schedule) -> InferenceConfig:
        """With the steps that pay. If int8 is among them, it becomes the graph for a CPU."""
        session, config = self.session, config.replace(precision="float32")
        if not schedule.has_time(passes=2):
            return config
        layers = read_layers(path)
        graph = layers and int8_graph(layers, self._training_samples()).SerializeToString()

        def has_time() -> bool:
            session.work.check_cancelled()
            return schedule.has_time()

        config = choose_postprocessing(
            config,
            onnx_runner(path),
            session.dataset,
            CaseReader(self._read, self.choosing, schedule),
            has_time,
            int8=session_runner(onnx_session(graph, on_cpu=True)) if graph else None,
            only_precision=self.inherits_steps,
        )
        if graph and config.precision == "int8":
            path.with_name(CPU_ONNX).write_bytes(graph)
        return config

    def _training_samples(self) -> Iterator[np.ndarray]:
        """They are augmented, so they drive the network as far as other scanners' images may."""
        sampler = self.session.sampler
        for step in range(min(math.ceil(CALIBRATION_VOXELS / sampler.voxels), CALIBRATION_BATCHES)):
            yield from sampler.batch(step)[0].contiguous().cpu().numpy()

    def _unlearnt(
        self, scored: list[ScoredCase], config: InferenceConfig, runner: Runner
    ) -> list[str]:
        """A label that no scored case has is looked for in cases that it was trained on."""
        names, in_training = [], {}
        for label in config.scored_labels:
            dices = [each.labels[label.name].dice for each in scored if each.case.has(label)]
            for case in [] if dices else spread(self.session.dataset.cases_with(label), 2):
                if case.id not in in_training:
                    in_training[case.id] = self._dice(case, config, runner)
                dices.append(in_training[case.id][label.name])
            is_parents = self.parent and label.name not in self.parent.card.scores.unlearnt
            if fmean(dices) < UNLEARNT_DICE if dices else not is_parents:
                names.append(label.name)
        return names

    def _parent_scores(self) -> ParentScores | None:
        if self.parent is None:
            return None
        config = self.parent.card.method.replace(labels=self.session.config.labels)
        runner = onnx_runner(self.parent.onnx)
        dices = [(case, self._dice(case, config, runner)) for case in self.cases]
        by_label = {
            name: round(fmean(values), 4)
            for name in values_by_name(config.scored_labels)
            if (values := [each[name] for _, each in dices if name in each])
        }
        mean = estimate([(case, fmean(each.values())) for case, each in dices if each])
        return ParentScores(
            model=self.parent.card.reference, dice=mean or Estimate(mean=0), labels=by_label
        )

    def _dice(self, case: Case, config: InferenceConfig, runner: Runner) -> dict[str, float]:
        study, truth = self._read(case)
        return dice_by_label(predicted(study, truth, config, runner), truth, config)

    def _read(self, case: Case) -> tuple[Study, Volume]:
        self.session.work.check_cancelled()
        return self.session.datasets.read_case(self.session.dataset, case)


def calibration_of(scored: Sequence[ScoredCase], split: SplitName) -> Calibration | None:
    found = [each for each in scored if each.labels and split != "training"]
    confidences, dices = [x.confidence for x in found], [x.mean_dice for x in found]
    return Calibration.fit(confidences, dices) if found else None


def _by_size(cases: Sequence[Case]) -> list[Case]:
    return sorted(cases, key=lambda case: case.labelled_ml)
