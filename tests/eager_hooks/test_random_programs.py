"""Random programs of ops, variables, tapes and reads give eager's results."""

import numpy as np
import tensorflow as tf
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tfr_expand
from tests.support import assert_close, assert_same_bits, counting, fresh

# Each keeps the shape [3, 3], and values of a size at which rounding does not grow.
OPS = [
    lambda a, b: tf.tanh(a + b),
    lambda a, b: tf.sin(a * b - 0.5),
    lambda a, b: tf.nn.softmax(a @ b),
    lambda a, b: tf.transpose(a) * 0.5 + tf.reduce_mean(b, 0) * 0.5,
    lambda a, b: tf.concat([a[:1], b[1:]], 0),
    lambda a, b: tf.gather(a, [2, 0, 0]) * tf.stop_gradient(tf.cos(b)),
    lambda a, b: tf.sigmoid(a + tf.random.normal([3, 3])),
    lambda a, b: tf.reshape(tf.boolean_mask(a, tf.abs(b) < 1e9), tf.shape(b)),
    lambda a, b: tf.identity(a),
    lambda a, b: tf.add_n([a, tf.sin(b), a * b]) / 3,
    lambda a, b: tf.gather(a, tf.argmax(tf.eye(3) + 0.0 * b)),
]
index = st.integers(0, 7)
instructions = st.one_of(
    st.tuples(st.just("op"), st.integers(0, len(OPS) - 1), index, index),
    st.tuples(st.just("op"), st.integers(0, len(OPS) - 1), index, index),
    st.tuples(st.sampled_from(["assign", "scatter", "read", "watch", "scale"]), index, index),
    st.tuples(st.sampled_from(["open", "close", "gradient", "pause", "call"]), index, index),
)


def run(program, rounds=4):
    tf.random.set_seed(0)
    start = np.linspace(-1, 1, 9, dtype=np.float32).reshape(3, 3)
    variables = [tf.Variable(start * k, trainable=k != 3) for k in (1, 2, 3)]
    values, seen = [tf.constant(start.T), tf.constant(start)], []
    halve = tf.function(lambda x: variables[0].assign(x * 0.5) + 0.0, autograph=False)

    def pick(number):
        pool = variables + values[-5:]
        return pool[number % len(pool)]

    for turn in range(rounds):
        recording, finished = [], []
        for kind, *numbers in program:
            a, b = pick(numbers[-2]), pick(numbers[-1])
            variable = variables[numbers[0] % 3]
            match kind:
                case "op":
                    values.append(OPS[numbers[0]](a, b))
                case "scale":
                    values.append(a * (1 / (turn + 1)))
                case "assign":
                    variable.assign(b)
                case "scatter":
                    variable.scatter_sub(tf.IndexedSlices(0.1 * b[:2], [turn % 3, 1]))
                case "read":
                    seen.append(a.numpy() if turn >= numbers[1] % rounds else None)
                case "watch" if recording:
                    recording[-1].watch(a)
                case "open":
                    recording.append(tf.GradientTape(persistent=numbers[0] % 2).__enter__())
                case "close" | "gradient" if recording:
                    finished.append(recording.pop())
                    finished[-1].__exit__(None, None, None)
                case "pause":
                    with tfr_expand.paused():
                        values.append(tf.cos(a))
                case "call":
                    values.append(halve(tf.convert_to_tensor(a)))
            if kind == "gradient" and finished:
                grads = finished.pop().gradient(values[-1], [a, *variables])
                seen.append([grad is None for grad in grads])
                values += [tf.tanh(tf.convert_to_tensor(g)) for g in grads if g is not None]
        for tape in reversed(recording):
            tape.__exit__(None, None, None)
        del values[:-5]
    return seen, values, variables


def test_random_programs_give_eagers_results():
    @settings(max_examples=30, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
    @given(st.lists(instructions, min_size=10, max_size=30))
    def check(program):
        want = run(program)
        with fresh(compile="never"):
            assert_same_bits([run(program), run(program)], [want, want])
        with tfr_expand.op_expansion(compile="always"):
            got = run(program)
        assert_close(got, want, rtol=2e-3)

    with counting() as grown:
        check()
    assert grown.ops_on_xla > 500 and grown.ops_in_graphs > 500
