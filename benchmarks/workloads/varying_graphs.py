"""Message passing on batches of small graphs, whose node and edge counts never repeat."""

import keras
import numpy as np
import tensorflow as tf

from benchmarks.workloads import Rewrite, Step, as_it_is

TRACEABLE = False

FEATURES, WIDTH, GRAPHS = 12, 32, 16


def build(rewrite: Rewrite = as_it_is) -> Step:
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    dense = keras.layers.Dense
    embed, readout = dense(WIDTH), dense(1)
    rounds = [(dense(WIDTH, "relu"), dense(WIDTH, "tanh")) for _ in range(3)]
    layers = [embed, readout, *(layer for pair in rounds for layer in pair)]
    for layer, width in zip(layers, [FEATURES, WIDTH, *[2 * WIDTH] * 6], strict=True):
        layer.build((None, width))
    weights = [weight for layer in layers for weight in layer.trainable_variables]
    optimizer = keras.optimizers.Adam(1e-4)
    optimizer.build(weights)

    def train(
        nodes: tf.Tensor,
        senders: tf.Tensor,
        receivers: tf.Tensor,
        graph_of: tf.Tensor,
        targets: tf.Tensor,
    ) -> tf.Tensor:
        with tf.GradientTape() as tape:
            h = embed(nodes)
            for message, update in rounds:
                sent = message(tf.concat([tf.gather(h, senders), tf.gather(h, receivers)], 1))
                received = tf.math.unsorted_segment_sum(sent, receivers, tf.shape(h)[0])
                h = h + update(tf.concat([h, received], 1))
            pooled = tf.math.unsorted_segment_mean(h, graph_of, GRAPHS)
            loss = tf.reduce_mean((readout(pooled)[:, 0] - targets) ** 2)
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    indices = tf.TensorSpec([None], tf.int32)
    train = rewrite(train, tf.TensorSpec([None, FEATURES]), *[indices] * 3, tf.TensorSpec([GRAPHS]))

    def step() -> tf.Tensor:
        sizes = rng.integers(6, 40, GRAPHS)
        graph_of = np.repeat(np.arange(GRAPHS), sizes)
        senders = rng.integers(len(graph_of), size=int(rng.integers(500, 1100)))
        owners = graph_of[senders]
        receivers = (np.cumsum(sizes) - sizes)[owners] + rng.integers(sizes[owners])
        nodes = tf.constant(rng.normal(size=(len(graph_of), FEATURES)), tf.float32)
        edges = [tf.constant(each, tf.int32) for each in (senders, receivers)]
        owner, targets = tf.constant(graph_of, tf.int32), tf.constant(sizes / 40, tf.float32)
        return train(nodes, edges[0], edges[1], owner, targets)

    return step
