"""The bundled model on the Sunnybrook cine, which is another vendor's and was never trained on."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

import segwright
from segwright_inference.pipeline import segment_study
from segwright_inference.runtimes.loading import load_runner
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.inputs import read_volume
from segwright_shared.io.study import Study
from segwright_shared.metrics.masks import dice
from segwright_shared.models.registry import BUNDLED, ModelRegistry
from tests.support import dicom
from tests.support.degraded import without_base


def test_it_is_small_and_carries_its_terms_but_no_pictures(workspace):
    card, files = (
        ModelRegistry(workspace).get("cardiac").card,
        list((BUNDLED / "cardiac").rglob("*.*")),
    )
    assert [(label.value, label.name) for label in card.method.labels] == [
        (1, "right_ventricle"),
        (2, "myocardium"),
        (3, "left_ventricle"),
    ]
    assert sum(file.stat().st_size for file in files) <= 5e6
    assert not [file for file in files if file.suffix == ".png"]
    assert card.training.command.startswith("segwright search")
    for text in (card.terms[0], (BUNDLED / "cardiac" / "NOTICE.txt").read_text()):
        assert "10.1109/TMI.2018.2837502" in text
        assert "CC BY-NC-SA" in text


@pytest.mark.parametrize(
    "view",
    [
        lambda array: array,
        lambda array: array[::-1, :, ::-1],
        lambda array: ndimage.rotate(array, 130, order=1),
    ],
    ids=["as scanned", "mirrored and reversed", "turned"],
)
@pytest.mark.parametrize("phase", [19, 6], ids=["end-diastole", "end-systole"])
def test_it_finds_the_experts_left_ventricle(workspace, data, view, phase):
    model, cine = (
        ModelRegistry(workspace).get("cardiac"),
        read_volume(data / "dicom/cine/dicom.zip"),
    )
    truth = experts_cavity(data / "dicom/cine", cine, phase)
    image = replace(cine, data=view(cine.phases[phase].astype(np.float32)))
    mask = segment_study(Study([image]), model.card.method, load_runner(model), Stopwatch()).mask
    assert dice(mask.data == 3, view(truth) > 0.5) > 0.88


def experts_cavity(folder, cine, phase):
    """Each polygon is named by its image's instance number, and has pixel corners at integers."""
    cavity = np.zeros(cine.shape, np.float32)
    for image in dicom.unzipped(folder / "dicom.zip"):
        if (number := image.InstanceNumber) % 20 == (phase + 1) % 20:
            position = np.multiply(image.ImagePositionPatient, (-1, -1, 1))
            index = round(np.linalg.solve(cine.affine, [*position, 1])[2])
            (path,) = folder.glob(f"contours/i-contours/IM-0001-{number:04}-*")
            drawn = Image.new("L", (4 * cine.shape[0], 4 * cine.shape[1]))
            ImageDraw.Draw(drawn).polygon((4 * np.loadtxt(path)).ravel().tolist(), fill=255)
            cavity[:, :, index] = np.asarray(drawn.reduce(4)).T / 255
    return cavity


@pytest.mark.parametrize(("missing", "is_flagged"), [(0, False), (2, True), (3, True)])
def test_missing_basal_slices_call_for_a_review(data, missing, is_flagged):
    cine = read_volume(data / "dicom/cine/dicom.zip")
    ends = Volume(cine.data[..., [19, 6]], cine.affine)
    if missing:
        truth = Volume(experts_cavity(data / "dicom/cine", cine, 19), cine.affine)
        ends, _ = without_base(ends, truth, missing)
    result = segwright.segment((ends.data, ends.affine), "cardiac").result
    codes = {warning.code for warning in result.warnings}
    assert bool(codes & {"base_missing", "stack_incomplete"}) == result.quality.review == is_flagged
