"""Importing TensorFlow's own XLA kernels. tests/ops checks what they compute."""

import numpy as np
import tensorflow as tf

from tests.lowering.regions import lowered, traced


def test_importing_a_tf2xla_kernel_leaves_the_seeded_sequence_alone():
    tf.random.set_seed(1)
    expected = tf.random.uniform([]).numpy()
    tf.random.set_seed(1)
    region = traced(lambda x: [tf.signal.fft(x)], np.ones(13, np.complex64))
    assert "tf2xla.FFT" in lowered(region).as_text()
    assert tf.random.uniform([]).numpy() == expected
    tf.random.set_seed(None)
