"""Loops that Python has unrolled go to XLA as loops, and give what eager gives."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.base import tuning
from tests.support import assert_close, counting, on_xla, to_numpy
from tfr_expand.passes import loops
from tfr_expand.passes.loops import rerolling

TURNS = 14


@pytest.fixture
def compiled_loops(monkeypatch):
    """The loops of every region that is lowered. Small regions are rerolled too."""
    found, rerolled = [], loops.rerolled

    def spy(region):
        region = rerolled(region)
        found.extend(dict(op.attrs)["loop"] for op in region.ops() if op.name == rerolling.OP)
        return region

    monkeypatch.setattr(tuning, "REROLLED_OPS", 24)
    monkeypatch.setattr(loops, "rerolled", spy)
    return found


def normal(*shape, dtype=tf.float32):
    return tf.constant(0.5 * np.random.default_rng(shape).normal(size=shape), dtype)


def assert_hot_like_eager(build, rtol=1e-4):
    """The last step may run no kernel, since a replay on those would hide a wrong result."""
    keras.utils.set_random_seed(0)
    step = build()
    want = [to_numpy(step()) for _ in range(3)]
    keras.utils.set_random_seed(0)
    step = build()
    with on_xla():
        got = [to_numpy(step()) for _ in range(2)]
        with counting() as grown:
            got.append(to_numpy(step()))
    assert_close(got, want, rtol)
    assert not grown.ops_on_tf


def recurrence(turns):
    """A hand-written cell, with a loss at each turn."""
    tokens = tf.constant(np.random.default_rng(0).integers(5, size=(2, turns + 1)))
    weights = cell, head = tf.Variable(normal(8, 3)), tf.Variable(normal(3, 5))

    def step():
        with tf.GradientTape() as tape:
            state, losses = tf.zeros([2, 3]), []
            for turn in range(turns):
                state = tf.tanh(tf.concat([tf.one_hot(tokens[:, turn], 5), state], 1) @ cell)
                losses.append(tf.nn.log_softmax(state @ head))
            loss = tf.reduce_mean(tf.stack(losses, 1)[..., 0])
        gradients = tape.gradient(loss, weights)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.assign_sub(0.1 * gradient)
        return loss, gradients

    return step


def test_a_cell_is_a_loop_forward_and_backward(compiled_loops):
    assert_hot_like_eager(lambda: recurrence(30))
    forward, *backward = compiled_loops
    assert forward.turns >= 28 and forward.stacked
    assert any(loop.summed and loop.rows for loop in backward)


def test_the_program_does_not_grow_with_the_length_of_a_recurrence(compiled_loops):
    def lines(turns):
        layer, series = keras.layers.LSTM(3), normal(2, turns, 4)
        layer.build(series.shape)

        def gradients(series):
            with tf.GradientTape() as tape:
                state = layer(series)
            return tape.gradient(state, layer.trainable_variables)

        return len(tfr_expand.lower(gradients, series).splitlines())

    assert lines(20) == lines(30)


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
def test_a_stock_layer_with_a_mask_and_all_of_its_outputs(compiled_loops):
    def build():
        layer = keras.layers.SimpleRNN(3, return_sequences=True, go_backwards=True)
        series, mask = normal(2, 20, 4), tf.sequence_mask([5, 20])
        layer.build(series.shape)

        def step():
            with tf.GradientTape() as tape:
                tape.watch(series)
                outputs = layer(series, mask=mask) ** 2
            return outputs, tape.gradient(outputs, [series, *layer.trainable_variables])

        return step

    assert_hot_like_eager(build)
    assert any(loop.summed for loop in compiled_loops)


@pytest.mark.parametrize("axis", [0, -1])
def test_splits_and_joins_along_any_axis(axis, compiled_loops):
    x = normal(TURNS, 2 * TURNS, 3 * TURNS)

    def scanned(parts):
        states = [tf.ones_like(parts[0])]
        for part in parts:
            states.append(tf.sin(states[-1]) + part)
        return states

    def step():
        split, unstacked = (
            scanned(tf.split(x, TURNS, axis)),
            scanned(tf.unstack(x, axis=axis)[::-1]),
        )
        return tf.concat(split[::-1], axis), tf.stack(unstacked, axis), split[5]

    assert_hot_like_eager(lambda: step)
    assert [len(loop.rows) for loop in compiled_loops] == [1, 1]


def test_only_the_turns_that_are_wanted_are_kept(compiled_loops):
    start = normal(5)

    def step():
        waves = [start, start * 0.5]
        for _ in range(2 * TURNS):
            waves.append(tf.sin(waves[-1]) - waves[-2])
        return waves[9], waves[-2], waves[-1]

    assert_hot_like_eager(lambda: step)
    [written] = compiled_loops[-1].stacked.values()
    assert len(set(written)) == 3


def test_a_variable_is_read_again_after_a_write(compiled_loops):
    def build():
        rate, start = tf.Variable(normal(3)), normal(3)

        def turns(x):
            for _ in range(TURNS):
                x = tf.sin(x * rate)
            return x

        def step():
            before = turns(start)
            rate.assign_add(before)
            return before, turns(start)

        return step

    assert_hot_like_eager(build)
    assert len(compiled_loops) >= 2


@pytest.mark.parametrize("bad_turn", [TURNS // 2, TURNS - 1])
def test_a_guard_that_trips_in_one_turn_raises_and_writes_nothing(bad_turn, compiled_loops):
    table, total = normal(4, 3), tf.Variable(tf.zeros([3]))

    def step(places):
        state = tf.zeros([3])
        for place in tf.unstack(tf.cast(tf.constant(places, tf.float32) * 2, tf.int32)):
            state = tf.tanh(state) + tf.gather(table, place)
        total.assign_add(state)
        tfr_expand.sync()

    good = [turn % 2 for turn in range(TURNS)]
    with on_xla(errors="deferred"):
        for _ in range(3):
            step(good)
        assert any("GatherV2" in str(loop.body) for loop in compiled_loops)
        before = total.numpy()
        with pytest.raises(tf.errors.InvalidArgumentError, match="18 is not in"):
            step([9 if turn == bad_turn else place for turn, place in enumerate(good)])
        np.testing.assert_array_equal(total.numpy(), before)


def test_a_tie_between_two_turns_is_still_left_to_the_kernels(compiled_loops):
    def step():
        x = normal(3) ** 2 + 2
        for _ in range(TURNS):
            x = tf.math.log(tf.floor(x) + 9)
        return x

    assert_hot_like_eager(lambda: step)
    assert not compiled_loops


def test_layers_with_weights_of_their_own_are_not_stacked(compiled_loops):
    weights, x = [tf.Variable(normal(3, 3) + n / 50) for n in range(TURNS)], normal(2, 3)

    def step():
        with tf.GradientTape() as tape:
            y = x
            for weight in weights:
                y = tf.tanh(y @ weight)
        return tape.gradient(y, weights)

    assert_hot_like_eager(lambda: step)
    assert not compiled_loops


def random_loop(seed):
    """A body that takes values from anywhere, and some turns that break its pattern."""
    rng = random.Random(seed)
    turns, size = rng.randint(TURNS, 30), rng.randint(2, 6)
    functions = [tf.add, tf.subtract, tf.multiply, tf.maximum, lambda x, y: tf.add_n([x, y, x])]
    kinds = ["recent"] * 4 + ["row", "backwards", "fixed", "number", "first", "half"]
    odds = [1] * 8 + [0.3] * 2

    def source():
        return rng.choices(kinds, odds)[0], rng.randint(1, rng.choice([2, size, 4 * size]))

    body = [(rng.choice(functions), source(), source()) for _ in range(size)]
    odd = {(rng.randrange(turns), rng.randrange(size)): source() for _ in range(rng.randint(0, 1))}
    terms = [n for n in range(turns) for _ in range(rng.choices([0, 1, 2], [1, 60, 1])[0])]
    data, picks = normal(turns, 3, dtype=tf.float64), [rng.randrange(size) for _ in range(3)]

    def step():
        with tf.GradientTape() as tape:
            tape.watch(data)
            rows, made = tf.unstack(data), []

            def operand(turn, kind, back):
                if kind == "recent" and back <= len(made):
                    return made[-back]
                if kind in ("first", "half") and made:
                    return made[0 if kind == "first" else len(made) // 2]
                if kind == "number":
                    return tf.constant([turn / 9] * 3, tf.float64)
                return rows[{"row": turn, "backwards": ~turn}.get(kind, back % turns)]

            for turn in range(turns):
                for place, (function, left, right) in enumerate(body):
                    left = odd.get((turn, place), left)
                    made.append(tf.sin(function(operand(turn, *left), operand(turn, *right))))
            joined, summed, single = (made[pick::size] for pick in picks)
            results = tf.stack(joined, 1), tf.add_n([summed[n] for n in terms]), single[7], made[-1]
        return results, tape.gradient(results, data) if seed % 2 else ()

    return step


@pytest.mark.parametrize(
    "seeds", [range(3), pytest.param(range(3, 60), marks=pytest.mark.long)], ids=["few", "many"]
)
def test_random_loops(seeds, compiled_loops):
    for seed in seeds:
        assert_hot_like_eager(lambda seed=seed: random_loop(seed), rtol=1e-6)
    assert len(compiled_loops) >= len(seeds) / 2
