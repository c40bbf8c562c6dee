#!/bin/sh
# Makes an emulated JetPack 6 board for tests/remote/test_arm.py, in $ENVIRONMENTS/.venv-arm (by default in the checkout).
# It needs tests/environments.sh to have run, micromamba, and Debian's qemu-user, libc6-arm64-cross and libstdc++6-arm64-cross.
#
#   bin/python3   Python 3.10 for aarch64, under qemu, with what apt puts on a JetPack 6 image
#   root/         files that the emulated programs see in place of this machine's
#   wheels/       what the board's pip can choose from: the newest of each, and the older ones that a Jetson needs
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
folder=${ENVIRONMENTS:-$checkout}/.venv-arm
libraries=/usr/aarch64-linux-gnu/lib

if ! qemu=$(command -v qemu-aarch64) || [ ! -e $libraries/libstdc++.so.6 ]; then
    echo "Run: sudo apt install --no-install-recommends qemu-user libc6-arm64-cross libstdc++6-arm64-cross" >&2
    exit 2
fi
stamp=$(cksum <"$0")
[ "$(cat "$folder/stamp" 2>/dev/null)" != "$stamp" ] || exit 0

for_arm() {
    "$checkout/.venv-device/bin/python" -m pip "$@" --quiet --disable-pip-version-check --only-binary :all: \
        --python-version 3.10 --platform manylinux2014_aarch64 --platform manylinux_2_28_aarch64
}

[ -d "$folder/conda" ] ||
    micromamba create --quiet --yes --prefix "$folder/conda" --platform linux-aarch64 --channel conda-forge python=3.10
mkdir -p "$folder/bin" "$folder/root/etc"
ln -sfn $libraries "$folder/root/lib"
echo "# R36 (release), REVISION: 4.3, GCID: 38968081, BOARD: generic, EABI: aarch64" >"$folder/root/etc/nv_tegra_release"
echo "home = $folder/conda/bin" >"$folder/pyvenv.cfg"
echo "include-system-site-packages = false" >>"$folder/pyvenv.cfg"
# With -0, Python takes this script for its own program, so the processes that it starts are emulated too.
# A Cortex-A76 is qemu's nearest to Orin's A78AE: it has FP16 and dot products, and no SVE.
cat >"$folder/bin/python3" <<SCRIPT
#!/bin/sh
exec "$qemu" -cpu cortex-a76 -L "$folder/root" -0 "\$0" "$folder/conda/bin/python3.10" "\$@"
SCRIPT
chmod +x "$folder/bin/python3"

# The numpy, Pillow and OpenCV of Ubuntu 22.04, on which JetPack 6 is built.
for_arm install --upgrade --no-deps --no-compile --target "$folder/lib/python3.10/site-packages" \
    numpy==1.21.5 pillow==9.0.1 opencv-python-headless==4.5.4.60
for_arm download --dest "$folder/wheels" numpy pillow psutil pydantic onnx onnxruntime
for_arm download --dest "$folder/wheels" "numpy<2" onnx "onnxruntime<1.21"
echo "$stamp" >"$folder/stamp"
