"""What was not drawn teaches nothing and is not scored; regions and wide values come back."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import segwright
from segwright_shared.datasets.register import add_dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.io.masks.reading import read_mask
from segwright_trainer.data.cases import prepared_cases
from segwright_trainer.networks.network import VoxelFeatures
from segwright_trainer.training.losses import exclusions_of, segmentation_loss
from tests.support.publishing import trained
from tests.support.training import default_plan, phantom_cases, write_dataset

IGNORE = 700
VALUES = np.array([0, 200, 500, 600], np.uint16)
LABELS = {"crescent": 200, "wall": 500, "cavity": 600, "ring": [500, 600], "ignore": IGNORE}


@pytest.fixture
def dataset(workspace, tmp_path):
    """Half of each mask's slices are ignored, and every other case lacks its crescent."""
    cases = []
    for n, (images, mask) in enumerate(phantom_cases(10)):
        data = VALUES[mask.data * ((mask.data > 1) | (n % 2 == 0))]
        data[:, :, n // 2 % 2 :: 2] = IGNORE
        cases.append((images, replace(mask, data=data)))
    folder = write_dataset(tmp_path / "scans", cases, LABELS)
    return add_dataset(DatasetRegistry(workspace), "partly", folder)


def test_no_gradient_comes_from_an_ignored_voxel_or_goes_to_an_undrawn_label(workspace, dataset):
    config = default_plan(dataset).method
    (case,) = prepared_cases(DatasetRegistry(workspace), dataset, [dataset.cases[1]], config)
    classes = torch.tensor(np.array(case.classes)).long()
    torch.manual_seed(0)
    logits = torch.randn(classes.numel(), 4, requires_grad=True)
    output = VoxelFeatures(logits, torch.eye(4), torch.zeros(4))
    exclusions = exclusions_of(case.undrawn, 4, torch.device("cpu"))
    segmentation_loss(output, classes[None], True, exclusions).backward()
    gradient = logits.grad.view(*classes.shape, 4).abs()
    assert gradient[::2].max() < 1e-9 and gradient[..., 1].max() == 0
    assert gradient[1::2, :, :, [0, 2, 3]].min() > 0


def test_a_model_learns_what_was_drawn_and_gives_back_its_values(workspace, dataset, tmp_path):
    model, _ = trained(workspace, 120, dataset="partly", name="partly")
    scores = model.card.scores.labels
    assert scores["ring"].dice.mean > 0.85
    assert scores["ring"].volume_ratio == pytest.approx(1, abs=0.2)
    image = tmp_path / "scans/imagesTr/case1_0000.nii.gz"
    result = segwright.segment(
        image, model="partly", out=tmp_path / "out", formats=["nifti", "png"]
    )
    mask, true = read_mask(tmp_path / "out/mask.nii.gz"), phantom_cases(2)[1][1].data
    assert mask.structures["ring"] == (500, 600) and set(np.unique(mask.data)) == set(VALUES)
    assert (mask.data[true == 1] == 200).mean() > 0.6
    volumes_ml = result.result.volumes_ml
    assert volumes_ml["ring"] == pytest.approx(volumes_ml["wall"] + volumes_ml["cavity"], abs=0.01)
    report = segwright.evaluate(tmp_path / "out", tmp_path / "scans/labelsTr/case1.nii.gz")
    assert list(report["labels"])[-3:] == ["500", "600", "ring"]
    assert report["labels"]["ring"]["dice"] > 0.85
