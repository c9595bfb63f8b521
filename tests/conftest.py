import importlib
import os
import sys

import pytest


def options():
    return {name: value for name, value in os.environ.items() if name.startswith("TFR_EXPAND")}


# Neither the developer's own options nor their compile cache may reach a test.
for name in options():
    del os.environ[name]
os.environ["TFR_EXPAND_CACHE_DIR"] = ""
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, metavar="N", help="run one test in N")
    parser.addoption("--starting", type=int, default=0, metavar="K", help="from the Kth on")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    every = config.getoption("every")
    items[:] = items[config.getoption("starting") % every :: every]


@pytest.fixture(autouse=True)
def no_options_left_over():
    before = options()
    yield
    assert options() == before, "the test has changed the options of the tests after it"


@pytest.fixture(autouse=True)
def nothing_left_over():
    yield
    if "tfr_expand.api" in sys.modules:
        importlib.import_module("tests.support").reset()
