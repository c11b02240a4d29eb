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
    auto | cpu | cuda) ;;
    *) fail "TORCH=$torch: should be auto, cpu or cuda" ;;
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

# Only on Linux does PyPI's torch bring CUDA with it.
if [ "$(uname -s)" = Linux ]; then
    case $(pip show torch 2>/dev/null | grep '^Version:' || true) in
        *+cpu) installed=cpu ;;
        ?*) installed=cuda ;;
        *) installed= ;;
    esac
    if [ "$torch" = auto ]; then
        torch=${installed:-$(nvidia-smi -L >/dev/null 2>&1 && echo cuda || echo cpu)}
    fi
    if [ "$torch" = cpu ]; then
        echo "Taking torch for the CPU. For an NVIDIA GPU, also from a login node: make install TORCH=cuda"
        pinned=$(grep '^torch==' constraints.txt)+cpu
        # PyPI has no such build, but pip may have been given a mirror or a folder that does.
        pip install --no-deps "$pinned" 2>/dev/null ||
            pip install --no-deps --index-url https://download.pytorch.org/whl/cpu "$pinned"
    else
        echo "Taking torch with CUDA, which is several GB. To do without: make install TORCH=cpu"
        [ "$installed" != cpu ] || pip uninstall --yes torch
    fi
fi
pip install -c constraints.txt -e '.[dev]'
