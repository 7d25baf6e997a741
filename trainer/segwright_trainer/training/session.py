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
        """For a cascade, the network also learns each case at the coarse spacing."""
        config, cases = self.config, self.split.training
        if config.coarse_factor == 1:
            return self.prepared(cases)
        spacing_mm = [mm and mm * config.coarse_factor for mm in config.preprocessing.spacing_mm]
        coarse = config.replace(preprocessing=config.preprocessing.replace(spacing_mm=spacing_mm))
        coarse_cases = prepared_cases(self.datasets, self.dataset, cases, coarse)
        return FINE_SAMPLES_PER_COARSE * self.prepared(cases) + coarse_cases

    def trainer(self, budget_s: float) -> Trainer:
        recipe = self.request.plan.recipe
        kind = FineTuner if recipe.rehearsal and self.request.initial_weights else Trainer
        return kind(self.network, self.sampler, recipe, budget_s, self.work.folder / CHECKPOINT)
