"""A detector's head whose losses are taken on selected anchors, so that shapes depend on values."""

import keras
import numpy as np
import tensorflow as tf

from benchmarks.workloads import Rewrite, Step, as_it_is

TRACEABLE = False

ANCHORS, WIDTH, CLASSES = 1024, 32, 8


def build(rewrite: Rewrite = as_it_is) -> Step:
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    dense = keras.layers.Dense
    model = keras.Sequential(
        [keras.Input((WIDTH,)), dense(64, "relu"), dense(64, "relu"), dense(CLASSES + 4)]
    )
    optimizer = keras.optimizers.SGD(0.01, momentum=0.9)
    optimizer.build(model.trainable_variables)

    def train(features: tf.Tensor, labels: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits, offsets = tf.split(model(features), [CLASSES, 4], 1)
            counted = labels >= 0
            class_loss = tf.nn.sparse_softmax_cross_entropy_with_logits(
                tf.boolean_mask(labels, counted), tf.boolean_mask(logits, counted)
            )
            objects = tf.where(labels > 0)
            errors = tf.abs(tf.gather_nd(offsets, objects) - tf.gather_nd(boxes, objects))
            box_loss = tf.where(errors < 1, 0.5 * errors**2, errors - 0.5)
            loss = tf.reduce_mean(class_loss) + tf.reduce_mean(box_loss)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    spec = tf.TensorSpec
    train = rewrite(train, spec([ANCHORS, WIDTH]), spec([ANCHORS], tf.int32), spec([ANCHORS, 4]))

    def step() -> tf.Tensor:
        features = rng.normal(size=(ANCHORS, WIDTH)).astype(np.float32)
        labels = np.clip(features[:, 0] * 3, -1, CLASSES - 1).astype(np.int32)
        return train(tf.constant(features), tf.constant(labels), tf.constant(features[:, 1:5]))

    return step
