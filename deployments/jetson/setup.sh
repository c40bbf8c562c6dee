#!/bin/sh
# Installs this checkout of edgeproof on a Jetson, with a service for its worker. Run it again to upgrade.
# A board that a study reaches with `ssh:` does not need this. It leaves the power mode and the clocks alone.
#
#   deployments/jetson/setup.sh           a worker that builds, evaluates and times engines
#   deployments/jetson/setup.sh --torch   also PyTorch for the board's GPU, to train on it
#
# TORCH_INDEX_URL names another source of PyTorch wheels. SETUP_ROOT is put before every system path.
set -eu

fail() {
    echo "$1" >&2
    exit 2
}

case "$*" in
"") with_torch=false ;;
--torch) with_torch=true ;;
*) fail "Usage: $0 [--torch]" ;;
esac

here=$(cd "$(dirname "$0")" && pwd)
root=${SETUP_ROOT:-}
venv=$root/opt/edgeproof
settings=$root/etc/edgeproof/worker.env
user=$(id -un)

[ "$user" != root ] || fail "Run this without sudo, as the user that the worker is to run as."
[ -r "$root/etc/nv_tegra_release" ] || fail "This is no Jetson: it has no /etc/nv_tegra_release."
release=$(sed -n 's/^# R\([0-9]*\) (release), REVISION: \([0-9]*\).*/\1.\2/p' "$root/etc/nv_tegra_release")
case "$release" in
32.* | 34.* | 35.* | 36.[0-3]) fail "Jetson Linux $release has a TensorRT older than 10.3. Flash JetPack 6.1 or newer." ;;
36.*)
    jetpack=6
    torch="torch==2.8.0 torchvision==0.23.0"
    torch_index=https://pypi.jetson-ai-lab.io/jp6/cu126
    ;;
*)
    jetpack=7
    torch="torch torchvision"
    # JetPack 7.2 (release 39) adds the Orin boards, which run PyTorch's ARM builds only from CUDA 13.2 on.
    [ "${release%.*}" = 38 ] && cuda=cu130 || cuda=cu132
    torch_index=https://download.pytorch.org/whl/$cuda
    ;;
esac
# The Python packages that apt installs, and NVIDIA's PyTorch for JetPack 6, are built for numpy 1.
numpy="numpy>=1.26,<2"
# From 1.21 on, it is reported to abort when the power mode has parked cores, as an AGX Orin's default does.
onnxruntime="onnxruntime==1.20.1"

sudo apt-get update
sudo apt-get install --yes nvidia-jetpack python3-venv python3-dev build-essential libopenblas0
if [ $jetpack = 6 ]; then
    # `import tensorrt` needs its library, which some images lack. Not every release has the package.
    sudo apt-get install --yes nvidia-l4t-dla-compiler || echo "Going on without nvidia-l4t-dla-compiler." >&2
fi
# NVIDIA's PyTorch 2.8 needs libcudss, which is in NVIDIA's CUDA repository.
if [ $jetpack = 6 ] && $with_torch && ! sudo apt-get install --yes cudss; then
    download=$(mktemp -d)
    wget -P "$download" https://developer.download.nvidia.com/compute/cuda/repos/ubuntu2204/arm64/cuda-keyring_1.1-1_all.deb
    sudo dpkg -i "$download"/cuda-keyring_*.deb
    rm -r "$download"
    sudo apt-get update
    sudo apt-get install --yes cudss
fi

# TensorRT's bindings come from apt, for the system's own Python only.
sudo install -d -o "$user" "$venv"
"$root/usr/bin/python3" -m venv --system-site-packages "$venv"
export PATH="$root/usr/local/cuda/bin:$PATH" # pycuda is compiled here, and finds CUDA through nvcc.
export PYTHONNOUSERSITE=1                    # Packages under ~/.local must not stand in for ours.
"$venv/bin/python" -m pip install --upgrade pip

if $with_torch; then
    # First, and from this index alone: timm would otherwise bring a torch that cannot use the GPU.
    # shellcheck disable=SC2086
    "$venv/bin/python" -m pip install --index-url "${TORCH_INDEX_URL:-$torch_index}" $torch
    "$venv/bin/python" -m pip install "$numpy" timm onnxscript safetensors
fi
(cd "$here/../.." && "$venv/bin/python" -m pip install "$numpy" "$onnxruntime" ".[pycuda,s3]")

sudo ln -sf "$venv/bin/edgeproof" "$root/usr/local/bin/edgeproof"
sudo install -D -m 644 "$here/edgeproof-worker@.service" "$root/etc/systemd/system/edgeproof-worker@.service"
[ -e "$settings" ] || sudo install -D -m 600 -o "$user" "$here/worker.env" "$settings"
sudo systemctl daemon-reload
sudo systemctl try-restart "edgeproof-worker@$user"

if $with_torch; then
    # `doctor` then takes training steps on it.
    "$venv/bin/python" -c "import sys, torch; sys.exit(not torch.cuda.is_available())" ||
        fail "This PyTorch cannot use the GPU. Run '$venv/bin/pip uninstall torch torchvision', then this again with TORCH_INDEX_URL set to wheels for your JetPack."
fi
status=0
"$venv/bin/edgeproof" doctor || status=$?

cat <<TEXT

To join a workstation, write its address and passwords into $settings, then run:
  sudo systemctl enable --now edgeproof-worker@$user
TEXT
exit $status
