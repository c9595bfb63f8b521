"""The options `strict` and `max_compiles`, which keep a program fast in CI."""

import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.base.errors import StrictError
from tests.support import on_xla
from tfr_expand import api

X = tf.linspace(0.1, 1.0, 14)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (lambda x: tf.math.top_k(x, 2, sorted=False).values, "TopKV2 cannot be lowered"),
        (lambda x: tf.unique(x)[0], "Unique is left to TensorFlow"),
    ],
)
def test_strict_raises_on_a_fallback_unless_it_is_skipped(op, message):
    with pytest.raises(StrictError, match=message), on_xla(strict=True):
        op(X * 2.0).numpy()
    with on_xla(strict=True, skip=["TopK", "Unique"]):
        op(X * 2.0 + tf.random.normal([14])).numpy()


@pytest.mark.parametrize("mode", ["auto", "always"])
def test_max_compiles_raises_at_one_too_many(mode):
    api._trie_for.cache_clear()
    ranks = []
    with pytest.raises(StrictError, match="number 3, but max_compiles=2"):  # noqa: SIM117
        with tfr_expand.op_expansion(compile=mode, max_compiles=2):
            for rank in [1] * 4 + [2] * 4 + [3] * 4:
                ranks.append(rank)
                (tf.ones([3] * rank) * 2.0).numpy()
    assert ranks[-1] == 3
