"""The final training: train in full, export, choose the postprocessing, score, and publish."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

from segwright_shared.errors import SegwrightError
from segwright_shared.models.card import ModelCard
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.registry import ModelRegistry, PublishedModel
from segwright_shared.queue.work import Work
from segwright_shared.training.tasks import WORKER_START_S, Publication, PublicationResult, Trained
from segwright_shared.workspace.paths import ONNX, TRAINED, TRIAL_REQUEST, WEIGHTS
from segwright_trainer.networks.weights import load_network, save_network
from segwright_trainer.publishing.card import card_for
from segwright_trainer.publishing.evaluation import Evaluated, FinalEvaluation, KeepMask
from segwright_trainer.publishing.export import export
from segwright_trainer.publishing.promotion import promotion_blocker
from segwright_trainer.publishing.schedule import Schedule
from segwright_trainer.training.session import TrainingSession

LEAST_TRAINING_SHARE = 0.4
TIMING_PROGRESS = 0.6
"""An untrained network finds every label everywhere, which takes several times as long."""


def train_and_publish(request: Publication, work: Work) -> PublicationResult:
    final = FinalTraining(request, work)
    if (model := final.already_published()) is None:
        with tempfile.TemporaryDirectory() as folder:
            model = final.publish(final.train_and_score(Path(folder)), Path(folder))
    return final.promote(model)


class FinalTraining:
    """The steps of a publication, which cross-validation shares out among several tasks."""

    def __init__(self, request: Publication, work: Work) -> None:
        waited_s = time.time() - (work.folder / TRIAL_REQUEST).stat().st_mtime
        self.deadline = time.monotonic() - min(waited_s, WORKER_START_S) + request.seconds
        self.request, self.session = request, TrainingSession(request, work)
        self.models = ModelRegistry(self.session.workspace)
        self.parent = self.models.get(request.parent) if request.parent else None
        self.evaluation = FinalEvaluation(self.session, self.parent)

    def already_published(self) -> PublishedModel | None:
        """An earlier attempt may have died between publishing and saying so."""
        history, search = self.models.history(self.request.name), self.request.search
        return next((model for model in history if model.card.training.search == search), None)

    def train_and_score(self, files: Path, keep: KeepMask | None = None) -> ModelCard:
        """Write all of a model but its card to `files`."""
        request, session, parent = self.request, self.session, self.parent
        has_rival = bool(self.models.versions(request.name))
        schedule = self.evaluation.schedule(request.seconds, has_rival)
        trained = self._trained(schedule)
        export(session.network, session.config, files / ONNX)
        schedule.begin(self.deadline - time.monotonic())
        if parent and request.fold is None:
            config = self.evaluation.chosen(parent.card.method, files / ONNX, schedule)
            evaluated = _refitted(parent, config)
        else:
            evaluated = self.evaluation.run(files, schedule, keep)
        save_network(session.network, evaluated.config, files / WEIGHTS)
        return card_for(
            request, session, trained, parent.card if parent else None, evaluated, files
        )

    def publish(self, card: ModelCard, files: Path) -> PublishedModel:
        self.session.work.commit()
        return self.models.publish(card, files)

    def promote(self, model: PublishedModel) -> PublicationResult:
        """Give the model its name, unless the current version should keep it."""
        blocker = promotion_blocker(model, self.models, self.evaluation)
        if blocker is None:
            self.models.promote(model.card.name, model.card.version)
        return PublicationResult(
            model=model.card.reference,
            notes=(blocker,) if blocker else (),
            warnings=tuple(model.card.warnings),
        )

    def _trained(self, schedule: Schedule) -> Trained:
        """The weights are stored at once, so that a later failure does not cost the training."""
        session, work = self.session, self.session.work
        if (work.folder / TRAINED).exists():
            session.network.load_state_dict(load_network(work.folder / WEIGHTS).state_dict())
        else:
            trained = self._train(schedule)
            save_network(session.network, session.config, work.folder / WEIGHTS)
            trained.write(work.folder / TRAINED)
            work.note_progress()
        return Trained.read(work.folder / TRAINED)

    def _train(self, schedule: Schedule) -> Trained:
        """Part-way, a case is timed, and the training gets whatever that shows to be spare."""
        session, left_s, paused_s = self.session, self.deadline - time.monotonic(), 0.0

        def training_s() -> float:
            return max(left_s - schedule.reserved_s, LEAST_TRAINING_SHARE * self.request.seconds)

        def after_step() -> None:
            nonlocal paused_s
            session.work.check_cancelled()
            if not paused_s and TIMING_PROGRESS < trainer.progress < 1 and schedule.can_time_a_case:
                started = time.monotonic()
                with suppress(SegwrightError, MemoryError):  # Better met once the weights are safe.
                    schedule.expect(self.evaluation.timed_case_s())
                trainer.budget_s, paused_s = training_s(), time.monotonic() - started

        trainer = session.trainer(training_s())
        trainer.run(after_step, session.work.note_progress)
        seconds = max(trainer.spent_s - paused_s, 0)
        return Trained(steps=trainer.step, seconds=seconds, notes=session.sampler.notes)


def _refitted(parent: PublishedModel, config: InferenceConfig) -> Evaluated:
    """No patient is left to choose or score on, so all of that is the parent's."""
    card = parent.card
    source = card.scores.source or card.training.search or card.reference
    calibration = card.limits.calibration if card.limits else None
    return Evaluated(config, card.scores.replace(source=source), calibration)
