#!/bin/sh
# Runs the tests on a few corners of the supported versions. Arguments go to pytest.
# With EVERY=5, each corner runs one test in five, and no two corners the same ones.
set -eu
uv=${UV:-uv} home=${VERSIONS_DIR:-.venv-versions} corner=0 failed=
mkdir -p "$home"
while read -r python tensorflow jax; do
    echo "== Python $python, $tensorflow, $jax"
    environment=$home/$python-$(echo "$tensorflow-$jax" | tr -d '=*')
    [ -d "$environment" ] || "$uv" venv --quiet --python "$python" "$environment"
    # `tensorflow-cpu` is another distribution of the same package, so it takes its place.
    [ "${tensorflow%%=*}" = tensorflow ] && ours=$tensorflow || ours="tensorflow; os_name == ''"
    printf '%s\n' "$jax" "$ours" > "$environment/overrides"
    "$uv" pip install --quiet --compile-bytecode --python "$environment" \
        --overrides "$environment/overrides" --editable '.[dev]' "$tensorflow"
    "$environment/bin/pytest" -q -n 2 --every "${EVERY:-1}" --starting "$corner" "$@" < /dev/null ||
        failed="$failed $python"
    corner=$((corner + 1))
done <<'CORNERS'
3.14 tensorflow-cpu==2.22.* jax==0.12.*
3.11 tensorflow-cpu==2.20.* jax==0.10.*
3.12 tensorflow==2.21.* jax==0.11.*
3.13 tensorflow-cpu==2.22.* jax==0.11.*
CORNERS
[ -z "$failed" ] || { echo "Tests failed on Python$failed." >&2; exit 1; }
