"""Training steps a second beside the released version, and the operations in a step."""

import json
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.fine_tuning import copy_patients
from benchmarks.versions import CURRENT, VERSIONS, segwright
from segwright.cli.printing import show_table
from segwright_searcher.planning.dense import DensePlanner, starting_network
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.training.recipe import Plan
from segwright_shared.workspace.paths import Workspace
from segwright_trainer.data.cases import prepared_cases
from segwright_trainer.data.sampling import Sampler
from segwright_trainer.networks.weights import build_network
from segwright_trainer.training import losses
from segwright_trainer.training.device import mixed_precision
from segwright_trainer.training.loop import Trainer

DATA = Path(os.environ.get("SEGWRIGHT_TEST_DATA", "../shared/data"))
TASKS = {"2D": ("acdc", (1, 96, 96), 150), "3D": ("head_neck", (64, 64, 64), 40)}
"""The dataset, the sample and the steps."""


def few_patients(name, folder):
    files = sorted((DATA / name).rglob("*.nii.gz"))
    if name == "acdc":
        return copy_patients(name, sorted({x.parent.name for x in files})[:4], folder)
    return copy_patients(name, [x.name.removesuffix(".nii.gz") for x in files[-4:]], folder)


def steps_a_second(version, scans, shape, steps, home):
    """As the card of a `train` gives them, with the same network and samples in each version."""
    network = starting_network(2 if shape[0] == 1 else 3, 5)
    config = {
        "architecture": network.model_dump(mode="json", exclude_defaults=True) | {"kind": "dense"},
        "recipe": {"steps": steps, "sample_shapes": [shape]},
    }
    (file := home.with_suffix(".json")).write_text(json.dumps(config))
    for command in (
        ("dataset", "add", "scans", scans),
        ("train", "scans", "--name", "timed", "--config", file),
        ("models", "show", "timed", "--json"),
    ):
        printed = segwright(version, *command, SEGWRIGHT_HOME=home)
    training = json.loads(printed)["training"]
    return training["steps"] / training["seconds"]


class Operations(TorchDispatchMode):
    """Counts those that launch a kernel on a GPU: all but views and empty tensors."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += not operation.is_view and "empty" not in operation.__name__
        return operation(*args, **(kwargs or {}))


def operations(home):
    """Of a batch of 32, with a GPU's part size for the loss."""
    datasets, cpu = DatasetRegistry(Workspace(home)), torch.device("cpu")
    dataset, planner = datasets.get("scans"), DensePlanner()
    config = planner.config(dataset)
    plan = Plan(method=config, recipe=planner.recipe(dataset, config).replace(batch_size=32))
    sampler = Sampler(prepared_cases(datasets, dataset, dataset.cases, config), plan, 0, cpu)
    trainer = Trainer(build_network(config), sampler, plan.recipe, 600, home / "none")
    losses.LOGITS_AT_ONCE["cpu"] = losses.LOGITS_AT_ONCE["cuda"]
    trainer._learn(*sampler.batch(0))
    with Operations() as batch, patch.object(torch, "from_numpy", wraps=torch.from_numpy) as copy:
        images, classes = sampler.batch(1)
    with Operations() as step:
        trainer._set_rate()
        trainer._learn(images, classes)
    with Operations() as network:
        with mixed_precision(cpu):
            features = trainer.network.voxel_features(images).features
        features.backward(features.detach())
    return batch.count, step.count - network.count, network.count, copy.call_count


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for title, (name, shape, steps) in TASKS.items():
            scans = few_patients(name, Path(folder, name))
            old, new = (
                steps_a_second(version, scans, shape, steps, Path(folder, f"{version}-{title}"))
                for version in VERSIONS
            )
            rows.append((title, f"{old:.1f}", f"{new:.1f}", f"{new / old:.2f}x"))
        show_table(("steps a second", *VERSIONS, "speed"), rows)
        counts = operations(Path(folder, f"{CURRENT}-2D"))
    show_table(("batch", "loss and optimizer", "network", "copies to the device"), [counts])


if __name__ == "__main__":
    main()
