"""An error that plain eager would raise too shows none of our frames."""

import dataclasses
import traceback

import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.base.errors import StrictError
from eager_hooks.runtime.metrics import metrics
from tests.support import ROOT, computed, run_code

OURS = str(ROOT / "eager_hooks"), str(ROOT / "tfr_expand")


def shown(program, error, **options):
    with pytest.raises(error) as caught, tfr_expand.op_expansion(**options):
        program()
    return "".join(traceback.format_exception(caught.value))


def bad_index():
    return tf.gather(tf.ones([3]), computed([7], tf.int32)).numpy()


@pytest.mark.parametrize(
    "options", [{}, {"compile": "always"}, {"compile": "always", "errors": "deferred"}]
)
def test_an_error_that_leaves_a_block_has_the_users_frames_and_none_of_ours(options):
    text = shown(bad_index, tf.errors.InvalidArgumentError, **options)
    assert "in bad_index" in text and not any(folder in text for folder in OURS)


def test_an_error_that_the_end_of_a_block_raises_has_none_either():
    def program():
        return tf.gather(tf.ones([3]), computed([7], tf.int32))

    text = shown(program, tf.errors.InvalidArgumentError, compile="always", errors="deferred")
    assert not any(folder in text for folder in OURS)


def test_tensorflows_switch_keeps_our_frames():
    tf.debugging.disable_traceback_filtering()
    try:
        assert OURS[0] in shown(bad_index, tf.errors.InvalidArgumentError)
    finally:
        tf.debugging.enable_traceback_filtering()


def test_a_fault_of_ours_keeps_the_frames_that_show_where_it_is(monkeypatch):
    monkeypatch.setattr(metrics, "regions", None)
    text = shown(lambda: computed([1.0]).numpy(), StrictError, strict=True)
    monkeypatch.undo()
    assert "in count_cut" in text


def test_an_uncaught_error_under_enable_has_none_of_our_frames():
    code = """
        import tensorflow as tf
        def step():
            return tf.ones([2]) + tf.ones([3])
        step()
    """
    done = run_code(code, check=False, TFR_EXPAND="1")
    assert done.returncode == 1 and "in step" in done.stderr and "Incompatible" in done.stderr
    assert not any(folder in done.stderr for folder in OURS)


def test_the_errors_in_a_group_have_none_of_our_frames():
    def program():
        errors = []
        try:
            bad_index()
        except tf.errors.InvalidArgumentError as error:
            errors.append(error)
        raise ExceptionGroup("all of them", errors)

    text = shown(program, ExceptionGroup)
    assert "in bad_index" in text and not any(folder in text for folder in OURS)


def test_an_error_that_is_frozen_leaves_a_block_as_it_is():
    @dataclasses.dataclass(frozen=True)
    class FrozenError(Exception):
        code: int

    with pytest.raises(FrozenError), tfr_expand.op_expansion():
        raise FrozenError(3)
