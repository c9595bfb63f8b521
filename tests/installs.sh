#!/bin/sh
# Installs the last commit from a wheel and from a git URL, and tries both ways of turning it on.
set -eu
root=$(pwd) uv=$(realpath "${UV:-$(command -v uv)}") scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone --quiet "$root" source
"$uv" build --quiet --wheel --out-dir wheels source
cat > unaware.py <<'PYTHON'
import tensorflow as tf
assert float(tf.nn.softmax(tf.ones([4]) * 2.0)[0]) == 0.25
PYTHON
cat > aware.py <<'PYTHON'
import tfr_expand
with tfr_expand.op_expansion(compile="always"):
    import unaware
assert tfr_expand.counters()["ops_on_xla"] == 4, tfr_expand.counters()
PYTHON
export TFR_EXPAND_CACHE_DIR=
for source in wheels/*.whl "tfr-expand @ git+file://$scratch/source"; do
    rm -rf env
    "$uv" venv --quiet env
    "$uv" pip install --quiet --compile-bytecode --python env/bin/python "$source"
    env/bin/python aware.py
    TFR_EXPAND=1 TFR_EXPAND_COMPILE=always TFR_EXPAND_REPORT=1 env/bin/python unaware.py 2>&1 |
        grep "100% of ops ran on XLA"
    echo "passed: $source"
done
# The manual's way of installing beside `tensorflow-cpu`, which must not bring `tensorflow` in.
"$uv" venv --quiet cpu
"$uv" pip install --quiet --python cpu/bin/python tensorflow-cpu absl-py "jax<0.13" "numpy<2.6" \
    platformdirs rich wrapt
"$uv" pip install --quiet --python cpu/bin/python --no-deps wheels/*.whl
cpu/bin/python aware.py
cpu/bin/tfr-expand doctor
echo "passed: beside tensorflow-cpu"
