"""The time that follows training, on a clock that the tests move."""

from types import SimpleNamespace

import pytest

from segwright_trainer.publishing import schedule as scheduling
from segwright_trainer.publishing.schedule import Schedule

BUDGET_S, CASE_S, CHOOSING, SCORED = 480, 0.7, 6, 12


def publish(monkeypatch, slowdown, late_s=0):
    """The passes that are made, and the share of the budget by which it is overrun."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(scheduling, "time", clock)
    schedule, passes = Schedule(BUDGET_S, CASE_S, CHOOSING, SCORED), 0
    clock.now = BUDGET_S - schedule.reserved_s(passes=3.5) + late_s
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
    assert Schedule(480, 5, 6, 12).reserved_s(passes=3.5) == pytest.approx(74)
    assert Schedule(480, 1.5, 6, 12).reserved_s(passes=3.5) == pytest.approx(0.08 * 480)
