"""A Keras attention classifier on batches that are padded only to their longest sentence."""

import keras
import numpy as np
import tensorflow as tf

from benchmarks.workloads import Rewrite, Step, as_it_is

TRACEABLE = False

VOCAB, WIDTH, BATCH = 500, 32, 16


class Block(keras.layers.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.attention = keras.layers.MultiHeadAttention(2, WIDTH // 2)
        self.up, self.down = keras.layers.Dense(2 * WIDTH, "gelu"), keras.layers.Dense(WIDTH)
        self.norms = [keras.layers.LayerNormalization() for _ in range(2)]

    def call(self, x: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
        x = self.norms[0](x + self.attention(x, x, attention_mask=visible))
        return self.norms[1](x + self.down(self.up(x)))


class Classifier(keras.Model):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = keras.layers.Embedding(VOCAB, WIDTH)
        self.blocks = [Block(), Block()]
        self.head = keras.layers.Dense(2)

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        present = tf.not_equal(tokens, 0)
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x, present[:, None, :])
        weights = tf.cast(present, x.dtype)[..., None]
        return self.head(tf.reduce_sum(x * weights, 1) / tf.reduce_sum(weights, 1))


def build(rewrite: Rewrite = as_it_is) -> Step:
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    model, optimizer = Classifier(), keras.optimizers.Adam(1e-4)
    model(tf.ones([BATCH, 4], tf.int32))
    optimizer.build(model.trainable_variables)
    loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    def train(tokens: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = loss_of(labels, model(tokens))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    train = rewrite(train, tf.TensorSpec([BATCH, None], tf.int32), tf.TensorSpec([BATCH], tf.int32))

    def step() -> tf.Tensor:
        longest = int(rng.integers(8, 72))
        lengths = rng.integers(4, longest + 1, (BATCH, 1))
        tokens = rng.integers(1, VOCAB, (BATCH, longest)) * (np.arange(longest) < lengths)
        return train(tf.constant(tokens, tf.int32), tf.constant(tokens[:, 0] % 2, tf.int32))

    return step
