import numpy as np
import pytest

from segwright_inference.postprocessing.components import filter_components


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
    assert filter_components(mask, mode).ravel().tolist() == expected
    assert np.count_nonzero(mask) == 7


def test_voxels_that_share_a_corner_are_one_part():
    mask = np.zeros((3, 3, 3), np.uint8)
    mask[0, 0, 0] = mask[1, 1, 1] = 1
    assert filter_components(mask, "largest").sum() == 2


def test_an_empty_mask_stays_empty():
    assert not filter_components(np.zeros((2, 2, 2), np.uint8), "largest").any()
