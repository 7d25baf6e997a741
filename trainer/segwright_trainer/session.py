"""What a trial and a final training both start from."""

import torch

from segwright_shared.attempts import Work
from segwright_shared.datasets import Case, Datasets
from segwright_shared.datasets.patients import Split, split
from segwright_shared.trainings import Training
from segwright_shared.workspace import Workspace
from segwright_trainer.cases import PreparedCase, prepared_cases
from segwright_trainer.device import training_device
from segwright_trainer.inheritance import inherit
from segwright_trainer.loop import Trainer
from segwright_trainer.networks import build_network, load_network
from segwright_trainer.sampling import Sampler

CHECKPOINT = "checkpoint.safetensors"


class Session:
    """A request's data, and its network with the parent's weights."""

    def __init__(self, request: Training, work: Work) -> None:
        self.request, self.work = request, work
        self.workspace = Workspace.from_settings()
        self.datasets = Datasets(self.workspace)
        self.dataset = self.datasets.get(request.dataset)
        self.method = request.plan.method
        if request.fold is None:
            self.split = Split(list(self.dataset.cases), [], [])
        else:
            self.split = split(self.dataset, request.fold)
        self.device = training_device()
        torch.manual_seed(request.seed)
        self.network = build_network(self.method, request.plan.recipe.weight_noise)
        self.network.to(self.device)
        self.sampler = Sampler(
            self.prepared(self.split.training), request.plan, request.seed, self.device
        )
        if request.parent:
            parent = load_network(self.workspace.root / request.parent).to(self.device)
            inherit(self.network, parent, self.sampler.batch(0)[0])

    def prepared(self, cases: list[Case]) -> list[PreparedCase]:
        return prepared_cases(self.datasets, self.dataset, cases, self.method)

    def trainer(self, budget_s: float) -> Trainer:
        checkpoint = self.work.folder / CHECKPOINT
        return Trainer(self.network, self.sampler, self.request.plan.recipe, budget_s, checkpoint)
