import numpy as np
import pytest
from scipy import ndimage

from segwright_inference.postprocessing import components
from segwright_inference.postprocessing.components import filter_components


def filtered(mask, *options):
    mask = mask.copy()
    filter_components(mask, *options)
    return mask


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("all", [1, 1, 1, 2, 0, 2, 2, 0, 1]),
        ("largest", [1, 1, 1, 2, 0, 0, 0, 0, 0]),
        ("largest_per_label", [1, 1, 1, 0, 0, 2, 2, 0, 0]),
    ],
)
def test_what_each_mode_keeps(mode, expected):
    mask = np.array([[[1, 1, 1, 2, 0, 2, 2, 0, 1]]], np.uint8)
    assert filtered(mask, mode).ravel().tolist() == expected


def test_voxels_that_share_a_corner_are_one_part():
    mask = np.zeros((3, 3, 3), np.uint8)
    mask[0, 0, 0] = mask[1, 1, 1] = 1
    assert filtered(mask, "largest").sum() == 2


def test_an_empty_mask_stays_empty():
    assert not filtered(np.zeros((2, 2, 2), np.uint8), "largest").any()


@pytest.mark.parametrize("planes", [1, 2, 5, 100])
def test_a_mask_labelled_in_slabs_keeps_what_it_would_whole(monkeypatch, planes):
    monkeypatch.setattr(components, "SLAB_VOXELS", planes * 12 * 12)
    rng = np.random.default_rng(0)
    mask = rng.choice(3, (21, 12, 12), p=(0.8, 0.1, 0.1)).astype(np.uint8)
    confidence, expected = rng.random(mask.shape), np.zeros_like(mask)
    for value in (1, 2):
        parts, _ = ndimage.label(mask == value, np.ones((3, 3, 3)))
        expected[parts == np.bincount(parts[parts > 0], confidence[parts > 0]).argmax()] = value
    assert np.array_equal(filtered(mask, "largest_per_label", confidence), expected)
