#!/bin/sh
# Makes the extra environments that the tests use. What this machine cannot make is left out, and its tests skip.
#   .venv-device     a JetPack 6 worker's: Python 3.10, numpy 1.26, no torch
#   .venv-board      a board that is reached over ssh: a bare Python 3.10, and wheels for its first use
#   .venv-tensorrt   NVIDIA's real Python bindings, one folder a version, to check the names that we use
set -eu
cd "$(dirname "$0")/.."

TENSORRT_VERSIONS="10.3.0 10.13.3.9 10.16.1.11 11.4.0.106"
# All that the bindings need from TensorRT's libraries in order to be imported.
TENSORRT_SYMBOLS="createInferBuilder_INTERNAL createInferRefitter_INTERNAL createInferRuntime_INTERNAL
    createNvOnnxParserRefitter_INTERNAL createNvOnnxParser_INTERNAL getBuilderPluginRegistry
    getNvOnnxParserVersion getPluginRegistry initLibNvInferPlugins"
DEVICE=.venv-device/bin/python

find_python310() {
    for python in python3.10 "$(pyenv prefix 3.10 2>/dev/null)/bin/python3.10" "$(uv python find 3.10 2>/dev/null)"; do
        if "$python" -c "import ensurepip" 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    return 1
}

install() {
    "$DEVICE" -m pip install --quiet --disable-pip-version-check --no-warn-conflicts "$@"
}

make_device() {
    stamp=$(cat pyproject.toml constraints.txt tests/environments.sh | cksum)
    [ "$(cat .venv-device/stamp 2>/dev/null)" != "$stamp" ] || return 0
    [ -x "$DEVICE" ] || "$1" -m venv .venv-device
    install packaging
    install --no-deps --editable .
    # What setup.sh would get on a Jetson, apart from pycuda.
    "$DEVICE" - >.venv-device/requirements.txt <<'PYTHON'
from importlib.metadata import requires
from packaging.requirements import Requirement

for requirement in map(Requirement, requires("edgeproof")):
    if not requirement.marker or requirement.marker.evaluate({"platform_release": "5.15.148-tegra", "extra": "s3"}):
        print(str(requirement).partition(";")[0])
PYTHON
    install --constraint constraints.txt --requirement .venv-device/requirements.txt
    echo "$stamp" >.venv-device/stamp
}

make_board() {
    stamp=$(cat constraints.txt edgeproof/remote/libraries.py | cksum)
    [ "$(cat .venv-board/stamp 2>/dev/null)" != "$stamp" ] || return 0
    "$1" -m venv --clear --without-pip .venv-board
    "$DEVICE" -m pip download --quiet --disable-pip-version-check --only-binary :all: --dest .venv-board/wheels \
        --constraint constraints.txt numpy pillow psutil pydantic onnx onnxruntime
    echo "$stamp" >.venv-board/stamp
}

make_bindings() {
    folder=.venv-tensorrt/$1
    [ ! -e "$folder/stamp" ] || return 0
    install --no-deps --upgrade --target "$folder" "tensorrt-cu12-bindings==$1"
    for library in nvinfer nvinfer_plugin nvonnxparser; do
        for symbol in $TENSORRT_SYMBOLS; do echo "void *$symbol(void) { return 0; }"; done |
            cc -shared -fPIC -x c -o "$folder/tensorrt_bindings/lib$library.so.${1%%.*}" -
    done
    touch "$folder/stamp"
}

if ! python=$(find_python310); then
    echo "No Python 3.10 was found, so the tests of a Jetson's environment will be skipped." >&2
    exit 0
fi
make_device "$python"
make_board "$python"

if [ "$(uname -sm)" != "Linux x86_64" ] || ! command -v cc >/dev/null; then
    echo "TensorRT's bindings need x86-64 Linux and a C compiler, so their tests will be skipped." >&2
    exit 0
fi
for version in $TENSORRT_VERSIONS; do
    make_bindings "$version"
done
