import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segwright_searcher.planning.dense import HAND_DESIGNED, DensePlanner, starting_network
from segwright_searcher.planning.mdgru import MD_GRU
from segwright_searcher.planning.planner import planner_for
from segwright_searcher.strategies.policy import gradient_step, perturbations, with_failures_lowest
from segwright_searcher.strategies.surrogate import DiceSurrogate

SIX = np.array([[-1], [-1], [0], [0], [1], [1]])


@pytest.mark.parametrize(
    ("rewards", "step"),
    [
        ([0.9, 0.7, 0.5, 0.6, 0.1, 0.2], -1),
        ([0.1, 0.2, 0.5, 0.6, 0.9, 0.7], 1),
        ([0.1, 0.2, 0.9, 0.7, 0.5, 0.6], 0),
        ([1.0, 0.0, 0.6, 0.6, 0.3, 0.3], 0),  # The mean decides, not the best trial.
        ([0.7, 0.9, 0.1, 0.1, 0.8, 0.8], 0),  # Down and up tie above staying.
        ([0.5, 0.5, 0.5, 0.5, 0.1, 0.1], 0),  # Down only ties with staying.
        ([0.1, 0.1, 0.3, 0.3, 0.2, 0.4], 0),  # A tie that rounding would break.
    ],
)
def test_the_strictly_best_group_decides(rewards, step):
    assert gradient_step(SIX, np.array(rewards)).tolist() == [step]


def test_each_dimension_is_decided_by_its_own_groups():
    steps = np.array([[-1, 1, 0], [0, -1, 1], [1, 0, -1]])
    assert gradient_step(steps, np.array([0.9, 0.5, 0.1])).tolist() == [-1, 1, 0]


def test_an_empty_group_never_wins():
    assert gradient_step(np.array([[0], [0], [1]]), np.array([-0.2, -0.2, -0.5])).tolist() == [0]


def test_a_failed_trial_gets_the_lowest_reward():
    assert with_failures_lowest(np.array([0.5, np.nan, 0.3])).tolist() == [0.5, 0.3, 0.3]


@given(st.integers(3, 50), st.integers(0, 1000))
def test_groups_are_balanced(count, seed):
    steps = perturbations(np.full(7, 2), np.full(7, 5), count, np.random.default_rng(seed))
    sizes = np.array([(steps == step).sum(axis=0) for step in (-1, 0, 1)])
    assert (sizes.sum(axis=0) == count).all()
    assert np.ptp(sizes, axis=0).max() <= 1


def test_a_step_out_of_range_counts_as_staying():
    steps = perturbations(np.array([0, 4]), np.array([5, 5]), 42, np.random.default_rng(0))
    assert np.bincount(steps[:, 0] + 1, minlength=3).tolist() == [0, 28, 14]
    assert np.bincount(steps[:, 1] + 1, minlength=3).tolist() == [14, 28, 0]


def test_the_search_climbs_a_known_objective():
    rng, sizes = np.random.default_rng(0), np.full(12, 10)
    peak, policy = rng.integers(sizes), rng.integers(sizes)
    assert np.abs(policy - peak).sum() > 30
    for _ in range(20):
        steps = perturbations(policy, sizes, 42, rng)
        rewards = -((policy + steps - peak) ** 2).sum(axis=1) + rng.normal(0, 1, 42)
        policy = policy + gradient_step(steps, rewards)
    assert np.abs(policy - peak).max() <= 1


def test_credit_shrinks_what_is_free_to_shrink_and_keeps_what_matters():
    rng, sizes, policy, evidence = (
        np.random.default_rng(0),
        np.full(8, 8),
        np.full(8, 4),
        DiceSurrogate(),
    )
    for _ in range(6):
        steps = perturbations(policy, sizes, 9, rng)
        dice = 0.9 - 0.02 * np.maximum(4 - (policy + steps)[:, 0], 0) + rng.normal(0, 0.002, 9)
        evidence.add(policy + steps, dice)
        policy = policy + gradient_step(
            steps, evidence.rewards(policy, steps, lambda p: 0.003 * p.sum())
        )
    assert policy[0] >= 4
    assert policy[1:].mean() < 1.5


def test_the_paper_has_76_dimensions():
    space = DensePlanner().paper_space(HAND_DESIGNED)
    assert len(space.sizes) == 76
    assert dict(zip(*np.unique(space.sizes, return_counts=True), strict=True)) == {
        12: 24,
        6: 50,
        2: 2,
    }
    for policy, filters, size, pooling in (
        (np.zeros(76, int), 32, 1, "max"),
        (space.sizes - 1, 208, 11, "average"),
    ):
        network = space.architecture(policy)
        layers = [layer for block in network.blocks for layer in block]
        assert [(layer.filters, layer.kernel) for layer in layers] == [(filters, (size, size))] * 24
        assert (network.head_kernel, network.poolings) == ((size, size), (pooling, pooling))
        assert (network.skips, network.activation) == (False, "swish")


@pytest.mark.parametrize(
    "start", [starting_network(2, 5), starting_network(3, 3), MD_GRU, HAND_DESIGNED]
)
def test_a_space_holds_its_starting_network(start):
    space, policy = planner_for(start.kind).space(start)
    assert space.architecture(policy) == start
