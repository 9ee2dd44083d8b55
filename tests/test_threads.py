"""A second thread changes no result, ends with its call, and can be turned off."""

import os
import threading

import pytest

from egd import _threads


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    before = threading.active_count()
    yield
    assert threading.active_count() == before


def spans(start, stop):
    return start, stop, threading.get_ident()


def test_the_halves_run_on_two_threads():
    first, second = _threads.halved(spans, 2, 9)
    assert (first[:2], second[:2]) == ((2, 5), (5, 9))
    assert first[2] == threading.get_ident() != second[2]


def test_the_variable_and_a_worker_turn_it_off(monkeypatch):
    with _threads.disabled():
        assert _threads.halved(spans, 0, 9) == [spans(0, 9)]
    assert _threads.enabled()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert _threads.halved(spans, 0, 9) == [spans(0, 9)]


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_reading_ahead_keeps_the_order(count):
    with _threads.read_ahead(lambda k: k * k, range(count)) as results:
        assert list(results) == [k * k for k in range(count)]


def test_an_error_in_reading_waits_for_its_turn():
    used = []
    with pytest.raises(ZeroDivisionError), _threads.read_ahead(lambda k: 6 // k, [3, 2, 0]) as rows:
        used.extend(rows)
    assert used == [2, 3]
