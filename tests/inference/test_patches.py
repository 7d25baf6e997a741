import itertools
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segwright_inference.prediction import tiling
from segwright_inference.prediction.patches import predict_blocks
from segwright_shared.errors import SegwrightError
from segwright_shared.geometry.boxes import grown
from segwright_shared.geometry.resampling import whole
from segwright_shared.models.inference_config import Patching
from tests.support.patches import predict

ANY = (1, 1, 1)
PAPER = Patching(window=(1, 1, 1), overlap=(0, 0, 0), paper_rule=True)


def triples(values):
    return st.tuples(values, values, values)


def patch_shapes(shape, patching, multiple=ANY):
    seen = []
    predict(
        lambda patch: seen.append(patch.shape[1:]) or patch, np.zeros(shape), patching, multiple
    )
    return seen


@given(
    shape=triples(st.integers(1, 24)),
    window=triples(st.integers(3, 20)),
    overlap=triples(st.integers(0, 12)),
    multiple=triples(st.sampled_from([1, 2, 8])),
    paper_rule=st.booleans(),
    halo=triples(st.integers(0, 5)),
    block_voxels=st.integers(1, 3000),
    waiting=st.integers(0, 5000),
)
def test_an_identity_network_gives_the_image_back(
    shape, window, overlap, multiple, paper_rule, halo, block_voxels, waiting
):
    def identity(patch):
        assert patch.dtype == np.float32 and patch.flags.c_contiguous
        assert not np.any(np.remainder(patch.shape[1:], multiple))
        return patch

    image = np.random.default_rng(0).random((2, 3, *shape[::-1])).transpose(0, 1, 4, 3, 2)
    patching = Patching(window=window, overlap=overlap, paper_rule=paper_rule)
    axes, covered = tiling.plan(shape, patching, multiple, waiting), np.zeros(shape)
    for block in predict_blocks(identity, lambda box: image[:, :, *box], axes, block_voxels, halo):
        assert block.box == grown(block.core, halo, whole(shape))
        np.testing.assert_allclose(block.logits, image.reshape(6, *shape)[:, *block.box], atol=1e-6)
        covered[block.core] += 1
    assert (covered == 1).all()


@given(st.integers(1, 600), st.integers(2, 200), st.data())
def test_patches_are_the_fewest_and_smallest_that_give_the_overlap(length, window, data):
    overlap = data.draw(st.integers(1, window // 2))
    patching = Patching(window=(1, 1, window), overlap=(0, 0, overlap))
    tiles = tiling.plan((1, 1, length), patching, ANY)[2]
    (size,), count = {tile.size for tile in tiles}, len(tiles)
    assert size <= window
    assert all(a.kept.stop - b.kept.start >= overlap for a, b in itertools.pairwise(tiles))
    assert count == 1 or (count - 1) * (window - overlap) + overlap < length
    assert count * (size - 1) - (count - 1) * overlap < length


@given(triples(st.integers(1, 700)))
def test_the_papers_patches_fit_its_budget_and_their_weights_sum_to_one(shape):
    axes = tiling.plan(shape, PAPER, ANY)
    assert math.prod(tiles[0].size for tiles in axes) <= 2e6
    for length, tiles in zip(shape, axes, strict=True):
        np.testing.assert_allclose(sum(tile.weights for tile in tiles), np.ones(length), atol=1e-6)


def test_the_papers_brain_takes_its_sixteen_patches():
    assert patch_shapes((48, 240, 240), PAPER) == [(64, 160, 160)] * 16


def test_an_image_that_fits_is_padded_only_to_the_multiple():
    patching = Patching(window=(16, 256, 256), overlap=(0, 32, 32))
    assert patch_shapes((10, 50, 64), patching, (1, 16, 16)) == [(10, 64, 64)]


def test_slices_with_no_overlap_are_each_run_once_and_every_call_has_one_shape():
    patching = Patching(window=(4, 8, 8), overlap=(0, 2, 2))
    assert [shape[0] for shape in patch_shapes((10, 8, 8), patching)] == [4, 4, 4]


def test_a_single_patch_is_not_copied():
    image = np.ones((2, 4, 8, 8), np.float32)
    patching = Patching(window=(4, 8, 8), overlap=(0, 2, 2))
    axes = tiling.plan((4, 8, 8), patching, ANY)
    (block,) = predict_blocks(lambda patch: patch, lambda box: image[:, *box], axes, 256)
    assert np.shares_memory(block.logits, image)


@pytest.mark.parametrize(
    ("waiting", "seam"), [(4, [1, 3, 5, 7]), (2, [0, 2, 6, 8]), (0, [0, 0, 8, 8])]
)
def test_blending_is_linear_over_as_much_of_the_overlap_as_may_wait(waiting, seam):
    values = iter([0, 8])
    patching = Patching(window=(1, 1, 8), overlap=(0, 0, 4))
    logits = predict(
        lambda patch: patch + next(values), np.zeros((1, 1, 12)), patching, ANY, waiting=waiting
    )
    assert logits.ravel().tolist() == [0, 0, 0, 0, *seam, 8, 8, 8, 8]


@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite_are_an_error(fault):
    image = np.zeros((4, 9, 9))
    image[3, 8, 8] = fault
    with pytest.raises(SegwrightError, match="NaN or infinite"):
        predict(lambda patch: patch, image, Patching(window=(4, 6, 6), overlap=(0, 2, 2)), ANY)


def test_the_engine_holds_only_a_few_patches():
    image = np.zeros((96, 128, 128), np.float32)
    patching = Patching(window=(32, 32, 32), overlap=(8, 8, 8))
    axes = tiling.plan(image.shape, patching, ANY, waiting_voxels=32**3)
    tracemalloc.start()
    voxels = sum(
        block.logits.size for block in predict_blocks(np.copy, image.__getitem__, axes, 32**3)
    )
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert voxels == image.size
    assert peak < 6 * 4 * 32**3


@pytest.mark.parametrize(
    ("voxels", "window"), [(2**20, (16, 256, 256)), (2**17, (2, 256, 256)), (2**14, (1, 128, 128))]
)
def test_the_window_shrinks_only_for_memory_and_between_slices_first(voxels, window):
    patching = Patching(window=(16, 256, 256), overlap=(0, 32, 32))
    assert tiling.fit_window(patching, (1, 16, 16), voxels).window == window
