"""Scans that are segmented in blocks, in a box, or with too little memory."""

import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from scipy import ndimage

from segwright_inference.pipeline import segment_study
from segwright_inference.postprocessing import decision, probabilities
from segwright_inference.postprocessing.decision import softmax
from segwright_inference.prediction import image as network_image
from segwright_inference.prediction import predictor
from segwright_inference.stopwatch import Stopwatch
from segwright_searcher.planning.dense import starting_network
from segwright_shared.channels import Channel, Intensities
from segwright_shared.geometry.resampling import whole
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.models import preprocessing
from segwright_shared.models.inference_config import Patching, Postprocessing
from segwright_shared.models.preprocessing import Grid, preprocess, with_context
from tests.support.models import threshold_config

AS_IT_IS = Channel(name="CT", intensities=Intensities(low=0, high=100, mean=0, deviation=1))
CASCADE = {"coarse_factor": 2, "refinement": Postprocessing(box_margin_mm=3)}


def config_for(labels, spacing_mm=(1, 1, 1), dimensions=3, **changes):
    flat = dimensions == 2
    config = threshold_config(
        [f"organ_{n}" for n in range(labels)],
        [AS_IT_IS],
        architecture=starting_network(dimensions, 2),
        patching=Patching(
            window=(4, 64, 64) if flat else (24,) * 3, overlap=(0 if flat else 8, 8, 8)
        ),
    )
    steps = config.preprocessing.replace(spacing_mm=spacing_mm, context=int(flat))
    return config.replace(preprocessing=steps, **changes)


def nearest_value(labels, seen=None):
    """A network whose class n wins where the image is nearest to n + 1."""
    values = np.arange(1, labels + 2, dtype=np.float32)[:, None, None, None]

    def network(patch):
        if seen is not None:
            seen.append(patch[0].size)
        return -8 * np.abs(patch.mean(axis=0) - values)

    return network


def smooth(shape, labels):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(shape), 3)
    return Volume(np.float32(1 + labels * np.maximum(noise / noise.max(), 0)), np.eye(4))


def body(*organs, side=64):
    data = np.ones((side,) * 3, np.float32)
    for place, label in organs:
        data[place] = label + 1
    return Volume(data, np.eye(4))


def segment(image, config, network, **options):
    return segment_study(Study([image]), config, network, Stopwatch(), **options)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(predictor, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(decision, "SLAB_VOXELS", 2**11)
    monkeypatch.setattr(probabilities, "SLAB_VOXELS", 2**13)
    monkeypatch.setattr(probabilities, "HELD_BYTES", 2**10)
    monkeypatch.setattr(preprocessing, "SLAB_VOXELS", 2**13)
    monkeypatch.setattr(network_image, "HELD_VOXELS", 0)


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("spacing_mm", [(1, 1, 1), (1.7, 0.8, 1.3), (0.35, 3.1, 0.6), (4, 4, 4)])
def test_blocks_give_what_resampling_all_logits_would(small_blocks, spacing_mm, dimensions):
    image, config = smooth((45, 38, 31), 4), config_for(4, spacing_mm, dimensions)
    found = segment(image, config, nearest_value(4), probabilities=True)

    grid, steps = Grid.of(image, config.preprocessing), config.preprocessing
    logits = nearest_value(4)(with_context(preprocess([image.data], grid, steps), steps.context)[0])
    expected = softmax(grid.to_native(logits, whole(grid.shape), whole(grid.native_shape)))
    assert expected.argmax(axis=0).any()
    assert np.mean(expected.argmax(axis=0) != found.mask.data.T) < 1e-4
    for value in range(1, 5):
        np.testing.assert_allclose(found.probabilities(value).data.T, expected[value], atol=1e-4)


def test_the_crf_in_blocks_gives_nearly_what_it_does_whole(request):
    image = smooth((45, 38, 31), 2)
    config = config_for(2, refinement=Postprocessing(use_crf=True))
    at_once = segment(image, config, nearest_value(2))
    request.getfixturevalue("small_blocks")
    in_blocks = segment(image, config, nearest_value(2))
    assert np.mean(in_blocks.mask.data != at_once.mask.data) < 1e-4
    assert in_blocks.confidence == pytest.approx(at_once.confidence, abs=0.02)


def test_memory_does_not_grow_with_labels_times_voxels(monkeypatch):
    monkeypatch.setattr(predictor, "BLOCK_BYTES", 2**22)
    monkeypatch.setattr(predictor, "memory_bytes", lambda: 60e6)
    monkeypatch.setattr(probabilities, "HELD_BYTES", 2**10)
    image, config = smooth((96, 96, 96), 60), config_for(60)
    tracemalloc.start()
    found = segment(image, config, nearest_value(60), probabilities=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (found.probabilities(20).data[found.mask.data == 20] > 0.3).all()
    assert peak < 61 * image.data.nbytes / 8


def test_the_patches_do_not_depend_on_what_memory_is_free(monkeypatch):
    image, total, usual, busy = smooth((40, 40, 40), 2), psutil.virtual_memory().total, [], []
    segment(image, config_for(2), nearest_value(2, usual))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=total, available=1))
    segment(image, config_for(2), nearest_value(2, busy))
    assert busy == usual


@pytest.mark.parametrize(("dimensions", "warnings"), [(2, []), (3, ["smaller_patches"])])
def test_running_out_of_memory_halves_the_window(dimensions, warnings):
    def cramped(patch):
        if patch[0].size > 2000:
            raise MemoryError
        return nearest_value(2)(patch)

    image, config = smooth((40, 40, 20), 2), config_for(2, dimensions=dimensions)
    found = segment(image, config, cramped)
    assert np.array_equal(found.mask.data, segment(image, config, nearest_value(2)).mask.data)
    assert [warning.code for warning in found.warnings] == warnings


def test_with_no_memory_at_all_it_fails():
    def full(patch):
        raise MemoryError

    with pytest.raises(MemoryError):
        segment(smooth((9, 9, 9), 2), config_for(2), full)


RUNS_OUT = """
import resource, numpy, psutil
from segwright_inference.runtimes.onnx_runtime import onnx_runner
from segwright_shared.models.registry import BUNDLED
runner, image = onnx_runner(BUNDLED / "cardiac/1/model.onnx"), numpy.zeros((3, 8, 1024, 1024), "f")
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**26, -1))
try:
    runner(image)
except MemoryError:
    print(runner(image[:, :1, :64, :64].copy()).shape)
"""


def test_the_runtime_reports_that_it_ran_out_and_then_runs_a_smaller_patch():
    assert subprocess.check_output([sys.executable, "-c", RUNS_OUT]).strip() == b"(4, 1, 64, 64)"


def test_the_air_around_a_body_is_not_segmented():
    image, seen = Volume(np.zeros((96, 64, 64), np.float32), np.eye(4)), []
    image.data[41:56, 20:35, :] = 1
    image.data[41:50, 25:35, :9] = 2
    config = config_for(1, patching=Patching(window=(96,) * 3, overlap=(8,) * 3))
    assert np.array_equal(segment(image, config, nearest_value(1, seen)).mask.data, image.data == 2)
    assert sum(seen) < image.data.size / 4


def test_a_cascade_saves_work_and_keeps_a_second_kidney():
    kidneys = (np.s_[8:16, 30:38, 30:38], 1), (np.s_[48:54, 30:36, 30:36], 1)
    image, plain, cascaded = body(*kidneys, side=96), [], []
    segment(image, config_for(1), nearest_value(1, plain))
    found = segment(image, config_for(1, **CASCADE), nearest_value(1, cascaded))
    assert np.array_equal(found.mask.data, image.data - 1)
    assert sum(cascaded) < sum(plain) / 4


@pytest.mark.parametrize(
    "unseen",
    [(np.s_[5, 60, 5], 2), (np.s_[:30, 33, 33], 1)],
    ids=["a small label", "a thin vessel"],
)
def test_what_the_coarse_look_misses_is_found_in_the_whole_image(unseen):
    image = body((np.s_[30:40, 30:40, 30:40], 1), unseen)
    labels = unseen[1]
    found = segment(image, config_for(labels, **CASCADE), nearest_value(labels))
    assert np.array_equal(found.mask.data, image.data - 1)
