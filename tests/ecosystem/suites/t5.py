"""The pretrained t5-small, through transformers: translating sentences of changing length."""

import numpy as np
import transformers

from tests.ecosystem.sentences import sentence

MODEL = "google-t5/t5-small"


def generation():
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.TFAutoModelForSeq2SeqLM.from_pretrained(MODEL)
    rng = np.random.default_rng(0)

    def step():
        prompt = f"translate English to German: {sentence(rng, most_clauses=2)}"
        return model.generate(**tokenizer(prompt, return_tensors="tf"), max_new_tokens=24)

    return step
