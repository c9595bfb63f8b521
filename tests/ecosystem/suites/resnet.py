"""The pretrained ResNet-50, through transformers: classifying one image at a time."""

import numpy as np
import tensorflow as tf
import transformers

MODEL = "microsoft/resnet-50"


def classification():
    model = transformers.TFAutoModelForImageClassification.from_pretrained(MODEL)
    rng = np.random.default_rng(0)

    def step():
        image = tf.image.resize(rng.normal(size=(1, 14, 14, 3)), [224, 224])
        logits = model(tf.transpose(image, [0, 3, 1, 2])).logits
        return logits, tf.argmax(logits, axis=-1)

    return step
