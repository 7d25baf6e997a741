"""The one training loop."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from segwright_shared.errors import SegwrightError
from segwright_shared.training.recipe import Recipe
from segwright_trainer.data.sampling import Sampler
from segwright_trainer.networks.network import Network
from segwright_trainer.networks.weights import write_tensors
from segwright_trainer.training.cuda_graphs import CapturedStep
from segwright_trainer.training.device import mixed_precision
from segwright_trainer.training.losses import exclusions_of, segmentation_loss
from segwright_trainer.training.memory import is_out_of_memory
from segwright_trainer.training.optimizers import optimizers_for
from segwright_trainer.training.threads import ThreadCount

CHECKPOINT_EVERY_S = 30
WARM_UP_STEPS = 10


class Trainer:
    """Trains until the recipe's steps or `budget_s` are used up, resuming from its checkpoint."""

    updates_norms = True

    def __init__(
        self, network: Network, sampler: Sampler, recipe: Recipe, budget_s: float, checkpoint: Path
    ) -> None:
        self.network, self.sampler, self.recipe = network.to(sampler.device), sampler, recipe
        self.budget_s, self.checkpoint = budget_s, checkpoint
        self.rate = torch.tensor(recipe.learning_rate, device=sampler.device)
        self.optimizers = optimizers_for(network, recipe, self.rate)
        classes = sampler.plan.method.classes
        self.exclusions = exclusions_of(sampler.cases[0].undrawn, classes, sampler.device)
        self.step, self.spent_s = 0, 0.0
        if checkpoint.exists():
            self._resume()

    @property
    def progress(self) -> float:
        by_time = self.spent_s / self.budget_s
        if by_time * (1 + 0.5 / max(self.step, 1)) >= 1:  # Another step would end further off.
            return 1
        # Trials that share batches must share rates too, so there the clock only cuts in.
        return self.step / self.recipe.steps if self.recipe.steps else by_time

    def run(self, after_step: Callable[[], None], after_checkpoint: Callable[[], None]) -> None:
        self.network.train(self.updates_norms)
        started = time.monotonic() - self.spent_s
        while self.progress < 1:
            try:
                self._take_steps(started, after_step, after_checkpoint)
            except (RuntimeError, MemoryError) as error:
                if not (is_out_of_memory(error) and self.sampler.halve()):
                    raise
                self.network.zero_grad()
        self._check_finite()

    def _take_steps(
        self, started: float, after_step: Callable[[], None], after_checkpoint: Callable[[], None]
    ) -> None:
        learn = CapturedStep(self._learn) if self.rate.is_cuda else self._learn
        saved_s = self.spent_s
        # Threads change the rounding, and a set number of steps is to give the same weights.
        adapts = not (self.rate.is_cuda or self.recipe.steps)
        with closing(self._batches()) as batches, closing(ThreadCount()) as threads:
            while self.progress < 1:
                self._set_rate()
                learn(*next(batches))
                self.step, self.spent_s = self.step + 1, time.monotonic() - started
                after_step()
                if adapts:
                    threads.adapt()
                if self.spent_s - saved_s > CHECKPOINT_EVERY_S:
                    self.save()
                    after_checkpoint()
                    saved_s = self.spent_s

    def _batches(self) -> Generator[tuple[Tensor, Tensor]]:
        return self.sampler.batches(self.step)

    def _set_rate(self) -> None:
        rate = self.recipe.learning_rate
        if self.recipe.decay:
            rate *= min((self.step + 1) / WARM_UP_STEPS, (1 - self.progress) / 0.7, 1)
        self.rate.fill_(rate)

    def _learn(self, images: Tensor, classes: Tensor) -> None:
        """One step. On a GPU it is captured: see `CapturedStep` for what it may not do."""
        self._loss(images, classes).backward()
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()

    def _loss(self, images: Tensor, classes: Tensor) -> Tensor:
        with mixed_precision(self.sampler.device):
            output = self.network.voxel_features(images)
        return segmentation_loss(output, classes, self.recipe.dice_loss, self.exclusions)

    def _check_finite(self) -> None:
        if not all(value.isfinite().all() for value in self.network.state_dict().values()):
            raise SegwrightError(
                f"Training diverged within {self.step} steps. Set a lower recipe.learning_rate."
            )

    def save(self) -> None:
        self._check_finite()
        tensors = {f"network/{key}": value for key, value in self.network.state_dict().items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{key}": value for key, value in state.items()}
        tensors["clock"] = torch.tensor([self.step, self.spent_s], dtype=torch.float64)
        tensors["halvings"] = torch.tensor(self.sampler.halvings)
        write_tensors(tensors, self.checkpoint)

    def _resume(self) -> None:
        tensors = load_file(self.checkpoint)
        step, self.spent_s = tensors.pop("clock").tolist()
        self.step = int(step)
        for _ in range(self.sampler.halvings, int(tensors.pop("halvings", 0))):
            self.sampler.halve()
        self.network.load_state_dict(
            {key: tensors.pop(f"network/{key}") for key in self.network.state_dict()}
        )
        for name, value in tensors.items():
            number, index, key = name.split("/")
            optimizer = self.optimizers[int(number)]
            weight = optimizer.param_groups[0]["params"][int(index)]
            # A fused optimizer needs its state in the weight's own memory layout.
            restored = torch.empty_like(weight).copy_(value) if value.ndim else value
            optimizer.state[weight][key] = restored.to(weight.device)
