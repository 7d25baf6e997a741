from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from segwright_shared.geometry.bounds import bounding_box
from segwright_shared.metrics.masks import dice, hausdorff_mm

hd95_mm = partial(hausdorff_mm, percentile=95)


def blobs(seed, shape=(9, 14, 12)):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5) > 0.03


@given(st.integers(0, 1000), st.tuples(*[st.floats(0.3, 10)] * 3))
def test_hd95_equals_the_distance_transforms(seed, spacing_mm):
    a, b = blobs(seed), np.asfortranarray(blobs(seed + 1))
    edges = [mask ^ ndimage.binary_erosion(mask) for mask in (a, b)]
    expected = max(
        np.percentile(ndimage.distance_transform_edt(~target, spacing_mm)[source], 95)
        for source, target in (edges, edges[::-1])
    )
    assert hd95_mm(a, b, spacing_mm) == pytest.approx(expected)


def test_a_shifted_cube():
    a = np.zeros((8, 8, 8), bool)
    a[1:5, 1:5, 1:5] = True
    b = np.roll(a, 2, axis=0)
    assert dice(a, b) == 0.5
    assert hausdorff_mm(a, b, (3, 1, 1)) == 6
    assert hd95_mm(a, a, (3, 1, 1)) == 0


def test_empty_masks():
    some, none = blobs(0), np.zeros_like(blobs(0))
    assert (dice(none, none), dice(some, none)) == (1, 0)
    assert hd95_mm(some, none, (1, 1, 1)) is None
    assert hd95_mm(none, none, (1, 1, 1)) is None


def test_a_box_takes_its_margin_within_the_array():
    mask = np.zeros((5, 6, 7), bool, order="F")
    assert bounding_box(mask) is None
    mask[1, 2:4, 6] = True
    assert bounding_box(mask, (2, 0, 1)) == (slice(0, 4), slice(2, 4), slice(5, 7))
