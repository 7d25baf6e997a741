"""What a trial and a final training both start from."""

import torch

from segwright_shared.datasets.dataset import Case
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.datasets.splits import Split, split
from segwright_shared.queue.work import Work
from segwright_shared.training.tasks import Training
from segwright_shared.workspace.paths import CHECKPOINT, Workspace
from segwright_trainer.data.cases import PreparedCase, prepared_cases
from segwright_trainer.data.sampling import Sampler
from segwright_trainer.networks.weights import build_network, inherit, load_network
from segwright_trainer.training.device import training_device
from segwright_trainer.training.fine_tuning import FineTuner
from segwright_trainer.training.loop import Trainer
from segwright_trainer.training.memory import fitting_voxels

FINE_SAMPLES_PER_COARSE = 4
THINNER = 0.75


class TrainingSession:
    """A request's data, and its network with the parent's weights."""

    def __init__(self, request: Training, work: Work) -> None:
        self.request, self.work = request, work
        self.workspace = Workspace.from_settings()
        self.datasets = DatasetRegistry(self.workspace)
        self.dataset = self.datasets.get(request.dataset)
        self.config = request.plan.method
        if request.fold is None:
            self.split = Split(list(self.dataset.cases), [], [])
        else:
            self.split = split(self.dataset, request.fold, request.stratified)
        self.device = training_device()
        torch.manual_seed(request.seed)
        self.network = build_network(self.config, request.plan.recipe.weight_noise)
        self.network.to(self.device)
        self.sampler = Sampler(self._training_cases(), request.plan, request.seed, self.device)
        most_voxels = fitting_voxels(self.config.architecture, self.device)
        while self.sampler.voxels > most_voxels and self.sampler.halve():
            pass
        if request.initial_weights:
            parent = load_network(self.workspace.root / request.initial_weights).to(self.device)
            inherit(self.network, parent, self.sampler.batch(0)[0])

    def prepared(self, cases: list[Case]) -> list[PreparedCase]:
        return prepared_cases(self.datasets, self.dataset, cases, self.config)

    def _training_cases(self) -> list[PreparedCase]:
        """For a cascade, each also comes at the coarse spacing; a head, also in thicker slices."""
        cases, factor = self.split.training, self.config.coarse_factor
        own, spacing_mm = self.prepared(cases), self.config.preprocessing.spacing_mm
        if factor > 1:
            coarse = self._prepared_at([mm and mm * factor for mm in spacing_mm], cases)
            return FINE_SAMPLES_PER_COARSE * own + coarse
        head, thicker = self.request.plan.recipe.augmentation.head, []
        for slice_mm in head.slices_mm if head else ():
            for case, prepared in zip(cases, own, strict=True):
                if case.spacing_mm[0] < THINNER * slice_mm:
                    (prepared,) = self._prepared_at([slice_mm, *spacing_mm[1:]], [case])
                thicker.append(prepared)  # One that is thick already must count as much.
        return own + thicker

    def _prepared_at(self, spacing_mm: list[float | None], cases: list[Case]) -> list[PreparedCase]:
        preprocessing = self.config.preprocessing.replace(spacing_mm=spacing_mm)
        config = self.config.replace(preprocessing=preprocessing)
        return prepared_cases(self.datasets, self.dataset, cases, config)

    def trainer(self, budget_s: float) -> Trainer:
        recipe = self.request.plan.recipe
        kind = FineTuner if recipe.rehearsal and self.request.initial_weights else Trainer
        return kind(self.network, self.sampler, recipe, budget_s, self.work.folder / CHECKPOINT)
