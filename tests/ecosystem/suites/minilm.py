"""The pretrained MiniLM, through transformers: fine-tuning with dynamic padding."""

import numpy as np
import tensorflow as tf
import transformers

from tests.ecosystem.sentences import sentence

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH = 8


def fine_tuning():
    """Each batch is padded only to its longest sentence."""
    tf.keras.utils.set_random_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.TFAutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=2)
    optimizer, rng = tf.keras.optimizers.Adam(2e-5), np.random.default_rng(0)

    def step():
        most_clauses = rng.integers(1, 6)
        texts = [sentence(rng, most_clauses) for _ in range(BATCH)]
        batch = tokenizer(texts, padding=True, return_tensors="tf")
        # Some labels are wrong, or the loss would fall until it was mostly rounding.
        labels = tf.constant([int(("boat" in text) != (rng.random() < 0.2)) for text in texts])
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(**batch, labels=labels, training=True).loss)
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        return loss

    return step
