"""How a training's budget is spent, on clocks that the tests move."""

import math
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from segwright_trainer.publishing import evaluation
from segwright_trainer.publishing import schedule as scheduling
from segwright_trainer.publishing.schedule import Schedule
from segwright_trainer.training import threads
from segwright_trainer.training.loop import Trainer
from tests.support.publishing import trained
from tests.support.training import add_phantoms

BUDGET_S, CASE_S, CHOOSING, SCORED = 480, 0.7, 6, 12


def publish(monkeypatch, slowdown, late_s=0):
    """The passes that are made, and the share of the budget by which it is overrun."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(scheduling, "time", clock)
    schedule, passes = Schedule(BUDGET_S, CASE_S, CHOOSING, 3.5, SCORED), 0
    clock.now = BUDGET_S - schedule.reserved_s + late_s
    schedule.begin(BUDGET_S - clock.now)
    while schedule.has_time(1 if passes else 2):
        schedule.note_pass(pass_s := slowdown * CASE_S * CHOOSING)
        clock.now, passes = clock.now + pass_s, passes + 1
    return passes, (clock.now + slowdown * 1.2 * CASE_S * SCORED + 2) / BUDGET_S - 1


@pytest.mark.parametrize(("slowdown", "passes"), [(0.6, 7), (1, 3), (1.3, 2), (3, 1)])
def test_choices_give_way_when_the_machine_gets_busy(monkeypatch, slowdown, passes):
    assert publish(monkeypatch, slowdown) == (passes, pytest.approx(0, abs=0.05))


def test_no_choice_is_begun_when_training_has_used_up_its_time(monkeypatch):
    assert publish(monkeypatch, 1, late_s=14) == (0, pytest.approx(0, abs=0.01))


def test_scoring_gets_its_time_and_choosing_only_a_share():
    assert Schedule(480, 5, 6, 3.5, 12).reserved_s == pytest.approx(74)
    assert Schedule(480, 1.5, 6, 3.5, 12).reserved_s == pytest.approx(0.08 * 480)


@pytest.mark.parametrize(("case_s", "reserved_s"), [(0.1, 3.87), (20, 48), (MemoryError(), 20.7)])
def test_training_gets_what_timing_a_case_shows_to_be_spare(
    workspace, tmp_path, monkeypatch, case_s, reserved_s
):
    budgets, run = [], Trainer.run

    def noting_budgets(trainer, *callbacks):
        budgets.append(trainer.budget_s)
        run(trainer, *callbacks)
        budgets.append(trainer.budget_s)

    monkeypatch.setattr(Trainer, "run", noting_budgets)
    monkeypatch.setattr(evaluation, "estimated_case_s", lambda *_: 1)
    monkeypatch.setattr(evaluation.FinalEvaluation, "timed_case_s", Mock(side_effect=[case_s]))
    add_phantoms(workspace, tmp_path, patients=5)
    trained(workspace, 3, dataset="phantoms", name="ring")
    assert budgets[1] - budgets[0] == pytest.approx(20.7 - reserved_s)


def test_threads_follow_the_cores_that_are_available(monkeypatch):
    counts, cores = [], [7.9, 2.2, 0.3, 30]
    readings = enumerate(np.cumsum([0, *cores]).tolist())
    monkeypatch.setattr(threads, "INTERVAL_S", -math.inf)
    monkeypatch.setattr(threads, "_clocks", lambda: threads.Clocks(*next(readings)))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    count = threads.ThreadCount()
    for _ in cores:
        count.adapt()
    count.close()
    assert counts == [8, 2, 1, 8, 8]
