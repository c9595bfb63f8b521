"""When a hot region's compile starts, on a clock of the test's own."""

import os

import pytest
import tensorflow as tf

from tests.support import on_xla
from tfr_expand.compilation import policy
from tfr_expand.compilation.rent import Rent


def rented(runs, seconds, every, rent=None, start=0.0):
    rent = rent or Rent(compile_seconds=0.5)
    for run in range(runs):
        rent.pay(seconds, now=start + run * every)
    return rent


def test_a_region_pays_off_once_its_kernels_have_taken_twice_its_compile():
    assert not rented(3, seconds=0.3, every=1000).has_paid_off
    assert rented(4, seconds=0.3, every=1000).has_paid_off


@pytest.mark.parametrize(("unavoidable", "runs"), [(0.15, 7), (100.0, 14)])
def test_time_that_no_compile_saves_puts_it_off_but_not_for_ever(unavoidable, runs):
    assert not rented(runs - 1, 0.3, 1000, Rent(0.5, unavoidable)).has_paid_off
    assert rented(runs, 0.3, 1000, Rent(0.5, unavoidable)).has_paid_off


@pytest.mark.parametrize(
    ("a", "b", "transposed", "flops"),
    [
        ([3, 41], [41, 7], False, 2 * 3 * 41 * 7),
        ([41, 3], [41, 7], True, 2 * 3 * 41 * 7),
        ([9, 1, 3, 41], [5, 41, 7], False, 45 * 2 * 3 * 41 * 7),
        ([0, 41], [41, 7], False, 0),
    ],
)
def test_a_regions_products_are_that_time(a, b, transposed, flops, monkeypatch):
    given = []
    monkeypatch.setattr(
        "tfr_expand.compilation.programs.Rent", lambda *both: given.append(both[1]) or Rent(*both)
    )
    a, b = tf.ones(a), tf.ones(b)
    with on_xla():
        tf.tanh(tf.matmul(a, b, transpose_a=transposed)).numpy()
    peak = policy._PEAK_FLOPS_PER_CORE * len(os.sched_getaffinity(0))
    assert [seconds * peak for seconds in given] == [pytest.approx(flops)]


def test_a_small_region_in_a_lasting_loop_will_pay_off():
    rent = rented(30, seconds=0.001, every=0.1)
    assert rent.will_pay_off and not rent.has_paid_off


def test_a_short_burst_or_a_few_runs_promise_nothing():
    assert not rented(100, seconds=0.001, every=0.001).will_pay_off
    assert not rented(15, seconds=0.01, every=0.5).will_pay_off


def test_a_small_region_that_runs_now_and_then_stays_on_kernels_until_a_loop_takes_it_up():
    """As in a suite of tests, where a change of sides could fall between two calls to compare."""
    rent = rented(100, seconds=0.001, every=2)
    assert not (rent.will_pay_off or rent.has_paid_off)
    assert rented(16, seconds=0.001, every=0.01, rent=rent, start=200).will_pay_off
