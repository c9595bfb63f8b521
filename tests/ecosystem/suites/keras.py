"""Keras's own loops, with and without `run_eagerly=True`, and saving and loading."""

import functools

import keras
import numpy as np
import tensorflow as tf
from keras import layers

_RNG = np.random.default_rng(0)
IMAGES, LABELS = _RNG.normal(size=(60, 12, 12, 1)).astype("float32"), _RNG.integers(4, size=60)


def _model(run_eagerly):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((12, 12, 1)),
            layers.Conv2D(8, 3, use_bias=False),
            layers.BatchNormalization(),
            layers.Activation("gelu"),
            layers.AveragePooling2D(2),
            layers.Reshape((2, 100)),
            layers.GRU(16),
            layers.Dropout(0.2),
            layers.Dense(4, activation="softmax", kernel_regularizer="l2"),
        ]
    )
    model.compile(
        "adam", "sparse_categorical_crossentropy", metrics=["accuracy"], run_eagerly=run_eagerly
    )
    return model


def fit(run_eagerly=False):
    model = _model(run_eagerly)
    slow_down = keras.callbacks.LearningRateScheduler(lambda _, rate: 0.9 * rate)

    def step():
        options = {"batch_size": 16, "validation_split": 0.2, "callbacks": [slow_down]}
        return model.fit(IMAGES, LABELS, verbose=0, **options).history, model.get_weights()

    return step


def evaluate(run_eagerly=False):
    return functools.partial(_model(run_eagerly).evaluate, IMAGES, LABELS, 16, verbose=0)


def predict(run_eagerly=False):
    return functools.partial(_model(run_eagerly).predict, IMAGES, 16, verbose=0)


fit_eagerly = functools.partial(fit, run_eagerly=True)
evaluate_eagerly = functools.partial(evaluate, run_eagerly=True)
predict_eagerly = functools.partial(predict, run_eagerly=True)


def saving():
    """Each format is written straight after an update, and what is loaded goes on training."""
    model = _model(run_eagerly=True)

    def step():
        loss = model.train_on_batch(IMAGES, LABELS)
        model.save("model.keras")
        loaded = keras.models.load_model("model.keras")
        loaded.run_eagerly = True
        loaded_loss = loaded.train_on_batch(IMAGES, LABELS)
        loaded.save_weights("model.weights.h5")
        model.load_weights("model.weights.h5")
        model.train_on_batch(IMAGES, LABELS)
        model.export("exported", verbose=False)
        exported = tf.saved_model.load("exported")
        return loss, loaded_loss, model(IMAGES), exported.serve(IMAGES)

    return step
