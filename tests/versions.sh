#!/bin/sh
# Runs a small study of each kind at one end of the versions that pyproject.toml allows. It needs micromamba.
#
#   tests/versions.sh lowest   Python 3.10, and the lowest version of each dependency that the others accept
#   tests/versions.sh newest   the newest Python that ONNX Runtime has wheels for, and the newest of each
#
# The environment is kept in $ENVIRONMENTS (by default the checkout). With --install after the name, nothing is run.
# PyTorch and torchvision are conda-forge's CPU builds, which spares 3 GB of CUDA libraries.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)

case "${1:-}" in
lowest) python=3.10 resolution=lowest-direct ;;
newest) python=3.14 resolution=highest ;;
*) echo "Usage: $0 lowest|newest [--install]" >&2 && exit 2 ;;
esac
folder=${ENVIRONMENTS:-$checkout}/.venv-$1
uv=$folder/uv/bin/uv

mkdir -p "$folder"
if [ ! -x "$uv" ]; then
    python3 -m venv "$folder/uv"
    "$folder/uv/bin/pip" install --quiet --disable-pip-version-check uv
fi
"$uv" pip compile --quiet --python "$folder/uv/bin/python" --python-version $python --resolution $resolution \
    --only-binary :all: --no-annotate --no-header --extra opencv --extra transformers \
    "$checkout/pyproject.toml" >"$folder/resolved.txt"

torch="pytorch-cpu torchvision"
[ "$1" = newest ] || torch=$(sed -n 's/^torch==/pytorch-cpu=/p; s/^torchvision==/torchvision=/p' "$folder/resolved.txt")
if [ "$(cat "$folder/stamp" 2>/dev/null)" != "$python $torch" ]; then
    rm -rf "$folder/conda" "$folder/env"
    # shellcheck disable=SC2086
    micromamba create --quiet --yes --prefix "$folder/conda" --channel conda-forge python=$python $torch
    "$folder/conda/bin/python" -m venv --system-site-packages --without-pip "$folder/env"
    echo "$python $torch" >"$folder/stamp"
fi
grep -v -E '^(torch==|torchvision==|triton|nvidia-|cuda-)' "$folder/resolved.txt" |
    "$uv" pip install --quiet --python "$folder/env" --no-deps --requirement - --editable "$checkout"
[ "${2:-}" != --install ] || exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset EDGEPROOF_DATABASE_URL EDGEPROOF_ARTIFACTS PREFECT_API_URL
export EDGEPROOF_HOME="$work/home" PREFECT_HOME="$work/prefect" HF_HUB_OFFLINE=1 PATH="$folder/env/bin:$PATH"
set -x
edgeproof doctor
edgeproof demo
edgeproof report demo --html demo.html
test "$(edgeproof sql --format csv "SELECT count(*) FROM results WHERE top1 > 0.8" | tail -n 1)" = 12
