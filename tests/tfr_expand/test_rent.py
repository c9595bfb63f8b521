"""When a hot region's compile starts, on a clock of the test's own."""

from tfr_expand.compilation.rent import Rent


def rented(runs, seconds, every, rent=None, start=0.0):
    rent = rent or Rent(compile_seconds=0.5)
    for run in range(runs):
        rent.pay(seconds, now=start + run * every)
    return rent


def test_a_region_pays_off_once_its_kernels_have_taken_twice_its_compile():
    assert not rented(3, seconds=0.3, every=1000).has_paid_off
    assert rented(4, seconds=0.3, every=1000).has_paid_off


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
