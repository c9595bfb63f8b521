"""The pretrained distilgpt2, through transformers: generation and fine-tuning."""

import itertools

import tensorflow as tf
import transformers

MODEL = "distilbert/distilgpt2"
PROMPTS = ["The capital of France is", "Once upon a time there", "A compiler is a program"]
TEXT = (
    "The river rose all night, and by morning the lower fields were under water. The farmer moved "
    "his sheep to the hill, counted them twice, and sat down under the oak to wait for the sun."
)


def _load():
    tf.keras.utils.set_random_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    return tokenizer, transformers.TFAutoModelForCausalLM.from_pretrained(MODEL)


def generation():
    (tokenizer, model), prompts = _load(), itertools.cycle(PROMPTS)
    return lambda: model.generate(
        **tokenizer(next(prompts), return_tensors="tf"),
        max_new_tokens=10,
        pad_token_id=tokenizer.eos_token_id,
    )


def fine_tuning():
    tokenizer, model = _load()
    tokens = tf.reshape(tokenizer(TEXT, return_tensors="tf").input_ids[0, :32], [2, 16])
    optimizer = tf.keras.optimizers.Adam(2e-5)

    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(tokens, labels=tokens, training=True).loss)
        optimizer.minimize(loss, model.trainable_variables, tape=tape)
        return loss

    return step
