#!/bin/sh
# Usage, from the checkout: install.sh PYTHON VENV TORCH. `make install` runs it.
# With --is-fit VENV, it only tells by its status whether that venv's Python is supported.
set -eu

is_supported() {
    "$1" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null
}

fail() {
    echo "error: $1" >&2
    exit 1
}

if [ "$1" = --is-fit ]; then
    is_supported "$2/bin/python"
    exit
fi

python=$1 venv=$2 torch=$3
case $torch in
    auto | cpu | cuda | cuda12) ;;
    *) fail "TORCH=$torch: should be auto, cpu, cuda or cuda12" ;;
esac

if ! is_supported "$venv/bin/python"; then
    is_supported "$python" ||
        fail "$python is not Python 3.11 to 3.13. Name one that is, as in: make install PYTHON=python3.12"
    if [ -f "$venv/pyvenv.cfg" ]; then
        echo "$venv was made by a Python that is gone, or is not 3.11 to 3.13. Building it again with $python."
    elif [ -n "$(ls -A "$venv" 2>/dev/null)" ]; then
        fail "$venv holds other files, and is no venv. Choose another folder with VENV="
    fi
    "$python" -m venv --clear "$venv"
fi

pip() {
    "$venv/bin/python" -m pip "$@"
}

# Prints the torch build for this machine's NVIDIA driver and oldest card, or for no card at all.
# PyPI's build has CUDA 13, which needs driver 580 and compute capability 7.5.
choose_cuda_build() {
    cards=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null) ||
        cards=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || cards=
    echo "$cards" | awk -F, '
        $1 + 0 > 0 && $1 + 0 < 525 { old = $1 }
        $1 + 0 > 0 && ($1 + 0 < 580 || ($2 + 0 > 0 && $2 + 0 < 7.5)) { legacy = 1 }
        END { print old ? "driver " old : legacy ? "cuda12" : "cuda13" }'
}

# Only on Linux does PyPI's torch bring CUDA with it.
if [ "$(uname -s)" = Linux ]; then
    case $(pip show torch 2>/dev/null | grep '^Version:' || true) in
        *+cpu) installed=cpu ;;
        *+cu12*) installed=cuda12 ;;
        ?*) installed=cuda13 ;;
        *) installed= ;;
    esac
    if nvidia-smi -L >/dev/null 2>&1; then has_card=yes; else has_card=; fi
    if [ "$torch" = auto ]; then
        if [ -n "$has_card" ] && [ "$installed" != cpu ]; then torch=cuda; else torch=${installed:-cpu}; fi
    fi
    [ "$torch" != cuda ] || torch=$(choose_cuda_build)
    pinned=$(grep '^torch==' constraints.txt)
    case $torch in
        cpu)
            echo "Taking torch for the CPU. For an NVIDIA GPU, also from a login node: make install TORCH=cuda"
            # PyPI has no such build, but pip may have been given a mirror or a folder that does.
            pip install --no-deps "$pinned+cpu" 2>/dev/null ||
                pip install --no-deps --index-url https://download.pytorch.org/whl/cpu "$pinned+cpu"
            ;;
        cuda12)
            echo "Taking torch with CUDA 12.6, for drivers before 580 and older cards. It is several GB."
            pip install --index-url https://download.pytorch.org/whl/cu126 "$pinned+cu126"
            ;;
        cuda13)
            echo "Taking torch with CUDA 13, which is several GB. To do without: make install TORCH=cpu"
            [ "${installed:-cuda13}" = cuda13 ] || pip uninstall --yes torch
            ;;
        *) fail "NVIDIA $torch is too old for torch, which needs 525. Update it, or do without the GPU: make install TORCH=cpu" ;;
    esac
fi
pip install -c constraints.txt -e '.[dev]'
