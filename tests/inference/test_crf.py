import sys

import numpy as np
import pytest
from scipy import special
from scipy.spatial import distance

from segwright_inference.postprocessing.crf import refine
from segwright_shared.errors import InputError
from segwright_shared.models.inference_config import Crf
from tests.support.dense_crf import heart, pydensecrf, uncertain


@pytest.mark.parametrize(
    ("spacing_mm", "settings"),
    [((10, 1.5, 1.5), Crf()), ((2, 1, 1.4), Crf(sigma_mm=2, weight=2))],
)
def test_labels_equal_pydensecrf(spacing_mm, settings):
    probabilities = uncertain(heart((8, 90, 130)))
    ours = refine(probabilities, spacing_mm, settings, probabilities[:1])
    theirs = pydensecrf(probabilities, spacing_mm, settings)
    labels, expected = ours.argmax(axis=0), theirs.argmax(axis=0)
    labelled = (labels > 0) | (expected > 0)
    assert (labels == expected)[labelled].mean() >= 0.999
    assert np.abs(ours - theirs).mean() < 0.4 * np.abs(probabilities - theirs).mean()
    np.testing.assert_allclose(ours.sum(axis=0), 1, atol=1e-5)


def test_probabilities_equal_mean_field_over_every_pair():
    shape, spacing_mm, settings = (5, 9, 8), np.array([2, 1, 1.4]), Crf(weight=3)
    unary = np.random.default_rng(0).dirichlet([1, 1, 1], shape).reshape(-1, 3).T.astype("f4")
    positions = np.indices(shape).reshape(3, -1).T * spacing_mm / settings.sigma_mm
    kernel = np.exp(-distance.cdist(positions, positions, "sqeuclidean") / 2)
    kernel /= np.sqrt(np.outer(kernel.sum(axis=0), kernel.sum(axis=0)))
    beliefs = unary
    for _ in range(settings.iterations):
        beliefs = special.softmax(np.log(unary) + settings.weight * beliefs @ kernel, axis=0)
    refined = refine(unary.reshape(3, *shape), spacing_mm, settings, np.zeros(shape))
    np.testing.assert_allclose(refined.reshape(3, -1), beliefs, atol=1e-3)


def speck(confidence):
    probabilities = np.full((2, 5, 21, 21), 0.01, np.float32)
    probabilities[1, 2, 10, 10] = confidence
    probabilities[0] = 1 - probabilities[1]
    return probabilities


def test_widths_are_in_millimetres():
    doubtful = speck(0.6)
    assert refine(doubtful, (1, 1, 1), Crf(), doubtful).argmax(axis=0).sum() == 0
    assert refine(doubtful, (9, 9, 9), Crf(), doubtful).argmax(axis=0).sum() == 1


def test_a_small_confident_lesion_stays():
    assert refine(speck(0.8), (1, 1, 1), Crf(), speck(0.8)).argmax(axis=0).sum() == 1


def test_plain_background_stays_background():
    assert (refine(speck(0.01), (1, 1, 1), Crf(), speck(0.01))[0] > 0.99).all()


def test_the_appearance_term_moves_a_border_onto_the_edge_in_the_image():
    image = np.zeros((1, 3, 20, 30), np.float32)
    image[..., 15:] = 3
    probabilities = np.full((2, 3, 20, 30), 0.2, np.float32)
    probabilities[1, ..., 13:], probabilities[1, ..., 15:] = 0.6, 0.8
    probabilities[0] = 1 - probabilities[1]
    labels = refine(probabilities, (1, 1, 1), Crf(appearance_weight=3), image).argmax(axis=0)
    np.testing.assert_array_equal(labels, image[0] > 0)


def test_the_appearance_term_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydensecrf.densecrf", None)
    with pytest.raises(InputError, match=r"segwright\[crf\]"):
        refine(speck(0.9), (1, 1, 1), Crf(appearance_weight=1), speck(0.9))
