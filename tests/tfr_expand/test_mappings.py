"""Executables never use up the memory mappings that Linux allows a process."""

import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from tests.support import counting, fresh, run_code
from tfr_expand.compiler import mappings


@pytest.mark.parametrize("mode", ["always", "auto"])
def test_old_executables_make_room_and_come_back(mode):
    """In a process of its own, where nothing else takes mappings or gives them back."""
    done = run_code(
        f"""
        import numpy as np, tensorflow as tf, tfr_expand
        from tfr_expand.compiler import mappings
        from tfr_expand.compiler.programs import programs

        x = tf.constant(np.linspace(0.1, 0.9, 64).reshape(8, 8), tf.float32)
        functions = [tf.sin, tf.cos, tf.tanh, tf.exp, tf.sqrt, tf.square, tf.abs, tf.negative]

        def step(function):
            return [float(y) for y in [tf.reduce_sum(function(x[:n])) for n in range(1, 9)]]

        def is_on_xla(function):
            for _ in range(4):
                step(function)
            tfr_expand.wait_for_compiles()
            before = tfr_expand.counters()["executions"]
            np.testing.assert_allclose(step(function), wanted[function], rtol=1e-5)
            return tfr_expand.counters()["executions"] > before

        wanted = {{function: step(function) for function in functions}}
        tfr_expand.enable(compile="{mode}", strict=True)
        assert is_on_xla(functions[0])
        [first], start = programs.values(), mappings.in_use()
        assert is_on_xla(functions[1])
        limit = start + 3 * (mappings.in_use() - start) + 2 * len(first.region.nodes)
        mappings.limit = lambda: limit
        assert all(map(is_on_xla, functions[2:]))
        print(first.compiled, mappings.in_use() < limit + 50, is_on_xla(functions[0]))
        """
    )
    assert done.stdout.split() == ["None", "True", "True"]


def test_with_no_room_at_all_a_region_stays_on_tensorflow(monkeypatch):
    monkeypatch.setattr(mappings, "limit", lambda: 0)
    x = tf.ones([3])
    with counting() as grown, fresh(compile="always"):
        np.testing.assert_array_equal(x + x, [2, 2, 2])
        failures = [region.state for region in tfr_expand.report().regions]
    assert grown.ops_on_tf and not grown.ops_on_xla
    assert "failed" in failures
