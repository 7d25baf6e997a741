"""Small datasets and plans."""

import json

from segwright.demo.phantoms import phantom, write_phantoms
from segwright_searcher.planning.dense import DensePlanner
from segwright_shared.datasets.register import add_dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.io.nifti import write_nifti
from segwright_shared.training.recipe import Plan


def add_phantoms(workspace, folder, name="phantoms", patients=10):
    return add_dataset(DatasetRegistry(workspace), name, write_phantoms(folder / name, patients))


def write_dataset(folder, cases, labels, channels=("MR",)):
    """nnU-Net's layout, from a list of (one image per channel, mask)."""
    for number, (images, mask) in enumerate(cases):
        for channel, image in enumerate(images):
            write_nifti(image, folder / "imagesTr" / f"case{number}_{channel:04}.nii.gz")
        write_nifti(mask, folder / "labelsTr" / f"case{number}.nii.gz")
    description = {
        "channel_names": dict(enumerate(channels)),
        "labels": {"background": 0, **labels},
    }
    (folder / "dataset.json").write_text(json.dumps(description))
    return folder


def phantom_cases(count):
    return [([image], mask) for image, mask in (phantom(seed, 32, 4) for seed in range(count))]


def default_plan(dataset, **recipe):
    method = DensePlanner().config(dataset)
    return Plan(method=method, recipe=DensePlanner().recipe(dataset, method).replace(**recipe))
