import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from segwright.demo.phantoms import phantom
from segwright_inference.pipeline import segment_study
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.errors import TooLargeError
from segwright_shared.geometry.orientation import Orientation
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.labels import Label
from segwright_shared.metrics.masks import dice
from segwright_shared.models.inference_config import Postprocessing
from tests.support.models import threshold_config

ORDERS = list(
    itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3))
)
BOXED = threshold_config(refinement=Postprocessing(components="largest", box_margin_mm=4))


def bright(image):
    return np.stack([np.zeros_like(image[0]), 8 * (image[0] - 1)])


def lopsided(image):
    """Its answer changes under any mirroring or swap of axes."""
    z, y, x = np.indices(image.shape[1:])
    return bright(np.roll(image, (1, 2), (2, 3)) + 0.1 * z + 0.02 * y - 0.01 * x)


def segment(image, method, network=bright, **options):
    return segment_study(Study([image]), method, network, Stopwatch(), **options)[:2]


def with_spacing(method, spacing_mm):
    return method.replace(preprocessing=method.preprocessing.replace(spacing_mm=spacing_mm))


def stored_as(volume, axes, signs):
    data = volume.data.transpose(axes)[*(slice(None, None, sign) for sign in signs)]
    to_original = np.eye(4)[:, [*axes, 3]] * [*signs, 1]
    to_original[list(axes), 3] = [(n - 1) * (s < 0) for n, s in zip(data.shape, signs, strict=True)]
    return Volume(data, volume.affine @ to_original)


def blob(shape=(96, 80, 7), at=np.s_[20:36, 30:50, 1:6]):
    data = np.random.default_rng(0).random(shape, np.float32)
    data[at] += 10
    return Volume(data, np.diag([1.5, 1.5, 8, 1]))


@pytest.mark.parametrize("degrees", [(0, 0, 0), (0, 0, 45), (50, -35, 20)])
def test_all_48_axis_orders_give_one_mask(degrees):
    image, _ = phantom(0, 32, 5)
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    image = Volume(image.data[:, 3:], turn @ image.affine)
    method = with_spacing(threshold_config(), (None, 3, 3))
    expected, _ = segment(image, method, lopsided)
    assert 0 < expected.data.mean() < 1
    for order in ORDERS:
        mask, _ = segment(stored_as(image, *order), method, lopsided)
        assert np.array_equal(mask.data, stored_as(expected, *order).data), order


def test_an_oblique_stack_is_cut_along_its_acquired_slices():
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("y", 70, degrees=True).as_matrix() * [1.5, 1.5, 10]
    stack = Volume(np.zeros((20, 20, 5)), affine)
    assert Orientation.of(stack.affine, thick_slices=True).axes[0] == 2
    assert Orientation.of(stack.affine, thick_slices=False).axes[0] == 0


@pytest.mark.parametrize("spacing_mm", [(None, 0.7, 0.7), (None, 1.1, 2.1), (2, 1.5, 1.5)])
def test_resampling_puts_the_mask_back_where_it_was(spacing_mm):
    image = blob()
    truth = image.data > 5
    halfway = (5.5 - image.data.mean()) / image.data.std()
    mask, _ = segment(
        image, with_spacing(threshold_config(), spacing_mm), lambda x: bright(x + 1 - halfway)
    )
    assert dice(mask.data > 0, truth) > 0.98
    assert np.allclose(np.argwhere(mask.data).mean(0), np.argwhere(truth).mean(0), atol=0.1)


def test_the_users_label_values_come_back_and_an_ignored_label_never_wins():
    labels = (Label(value=2, name="other", ignored=True), Label(value=255, name="lesion"))

    def network(image):
        background, lesion = bright(image)
        return np.stack([background, lesion + 5, lesion])

    image = blob()
    mask, probabilities = segment(
        image, threshold_config().replace(labels=labels), network, probabilities=True
    )
    assert np.array_equal(mask.data, 255 * (image.data > 5))
    assert np.array_equal(probabilities(255).data > 0.5, image.data > 5)


def test_a_box_saves_work_and_keeps_the_mask_of_every_phase():
    phases = [blob(at=np.s_[20 + n : 36 - n, 30:50, 1:6]).data for n in range(4)]
    cine, seen = replace(blob(), data=np.stack(phases, axis=3)), []

    def counting(image):
        seen.append(image[0].size)
        return bright(image)

    mask, probabilities = segment(cine, BOXED, counting, probabilities=True)
    assert np.array_equal(mask.data, cine.data > 5)
    assert np.array_equal(probabilities(1).data > 0.5, mask.data)
    assert sum(seen) < cine.data.size / 4


@pytest.mark.parametrize("beyond", [np.s_[20:90, 35:40, 2], np.s_[25:30, 0:50, 3]])
def test_a_mask_that_reaches_the_boxs_edge_is_made_again_in_full(beyond):
    image = blob()
    image.data[beyond] = 10.5
    assert np.array_equal(segment(image, BOXED)[0].data, image.data > 5)


def test_a_structure_that_the_search_for_the_box_misses_is_still_found():
    image = blob(at=np.s_[20:50, 30:60, 2])
    assert np.array_equal(segment(image, BOXED)[0].data, image.data > 5)


def test_an_image_too_large_once_resampled_is_refused():
    image = Volume(blob().data, np.diag([1500, 1500, 8000, 1]))
    with pytest.raises(TooLargeError):
        segment(image, with_spacing(threshold_config(), (1, 1, 1)))


def test_a_wide_doubtful_patch_does_not_displace_a_confident_organ():
    image = blob()
    organ = image.data > 5
    image.data[60:90, 10:40, 1:6] = 3.5
    assert (segment(image, threshold_config())[0].data > 0).sum() > 3 * organ.sum()
    assert np.array_equal(segment(image, BOXED)[0].data, organ)


def test_an_unfiltered_label_keeps_all_its_parts():
    data = np.zeros((40, 40, 3), np.float32)
    data[2:12, 2:12], data[30:33, 2:5], data[2:8, 20:26], data[30:33, 30:33] = 1, 1, 2, 2
    steps = Postprocessing(components="largest_per_label", unfiltered=[2])

    def network(image):
        levels = np.stack([image[0] < 1, (image[0] >= 1) & (image[0] < 3.5), image[0] >= 3.5])
        return 5 * levels.astype(np.float32)

    config = threshold_config(("liver", "lesion"), refinement=steps)
    mask, _ = segment(Volume(data, np.diag([1.0, 1, 5, 1])), config, network)
    data[30:33, 2:5] = 0
    assert np.array_equal(mask.data, data)
