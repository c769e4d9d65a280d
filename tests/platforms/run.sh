#!/bin/bash
# Runs this folder's tests on platforms that an x86-64 Debian machine can imitate: tests/platforms/run.sh [PLATFORM...]
# It installs nothing outside build/platforms. It needs apt-get, unshare and, for Windows, micromamba.
set -euo pipefail
cd "$(dirname "$0")/../.."
home=$PWD/build/platforms
python=${PYTHON:-python3}
tests=(-m pytest -q -m slow -p no:cacheprovider tests/platforms)
export PYTHONPATH=src PYTHONDONTWRITEBYTECODE=1

# unpack FOLDER ARCHITECTURE PACKAGE...: Debian 13's packages, with all that they need, from this machine's own source.
unpack() {
    local root=$1 state=$1.apt
    mkdir -p "$root"/usr/{bin,sbin,lib,lib64} "$root"/{dev,proc,sys,tmp,checkout} "$state"/{lists,archives}/partial
    for folder in bin sbin lib lib64; do ln -sfn usr/$folder "$root/$folder"; done
    apt-get update --print-uris | sed -n "s|^'\(.*/debian\)/dists/.*|deb \1 trixie main|p" | sed 1!d >"$state/sources.list"
    local options=(
        -qq -o "Dir::State=$state" -o "Dir::Cache=$state" -o Dir::State::status=/dev/null -o APT::Sandbox::User="$(id -un)"
        -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/dev/null -o Debug::NoLocking=1
        -o "APT::Architecture=$2" -o "APT::Architectures=$2"
    )
    apt-get "${options[@]}" update
    apt-get "${options[@]}" install -y --download-only --no-install-recommends "${@:3}"
    for package in "$state"/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink --no-same-owner -C "$root"
    done
    rm -r "$state"
}

# wheels FOLDER PYTHON_VERSION PIP_ARGUMENT...: manyfit's dependencies, for another platform.
wheels() {
    "$python" -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' |
        "$python" -m pip install --quiet --upgrade --no-compile --target "$1" --python-version "$2" --only-binary=:all: \
            -r /dev/stdin pytest scipy "${@:3}"
}

# inside FOLDER COMMAND...: with that folder as the root, and the checkout as the working folder.
inside() {
    unshare --map-root-user --mount sh -ec '
        for folder in dev proc sys; do mount --rbind /$folder "$0/$folder"; done
        mount --rbind . "$0/checkout"
        exec unshare --root "$0" --wd /checkout env -u TMPDIR HOME=/tmp PATH=/usr/bin:/usr/sbin "$@"' "$@"
}

set_up_arm() {
    unpack "$home/qemu" amd64 qemu-user
    unpack "$1" arm64 python3.13 libstdc++6 zlib1g
    wheels "$1/usr/lib/python3/dist-packages" 3.13 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64
    # It names itself as the interpreter, so that subprocesses stay emulated.
    printf '#!/bin/sh\nexec "%s" -cpu neoverse-n1 -L "%s" -0 "$0" "%s" "$@"\n' \
        "$home/qemu/usr/bin/qemu-aarch64" "$1" "$1/usr/bin/python3.13" >"$1/usr/bin/python"
    chmod +x "$1/usr/bin/python"
}

run_arm() {
    MANYFIT_TEST_DEVICES=cpu MANYFIT_CACHE=$1/tmp/kernels PYTHONPATH=src:$1/usr/lib/python3/dist-packages \
        "$1/usr/bin/python" "${tests[@]}"
}

set_up_windows() {
    unpack "$1" amd64 wine wine64 dash coreutils sed grep mawk
    inside "$1" sh -c 'cp /usr/x86_64-w64-mingw32/lib/zlib1.dll /usr/lib/x86_64-linux-gnu/wine/x86_64-windows/'
    micromamba create --quiet --yes --platform win-64 --channel conda-forge --prefix "$1/python" python=3.12
    rm -rf "$1/python/lib" # which would hide Lib
    wheels "$1/python/Lib/site-packages" 3.12 --platform win_amd64 colorama tzdata
}

run_windows() {
    MANYFIT_TEST_DEVICES=cpu WINEDEBUG=-all WINEPATH='Z:\python\Library\bin' WINEPREFIX=/tmp/wine \
        WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe=;ucrtbase=n,b' \
        inside "$1" /usr/lib/wine/wine64 /python/python.exe "${tests[@]}" </dev/null 2>&1 | cat
}

# Like an Apple GPU: no float64, no fused multiply-add, and 32 kB of local memory.
set_up_float32() {
    unpack "$1" amd64 mesa-opencl-icd python3.13 coreutils
    wheels "$1/usr/lib/python3/dist-packages" 3.13 --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 pyopencl
}

run_float32() {
    MANYFIT_TEST_DEVICES=opencl RUSTICL_ENABLE=llvmpipe OCL_ICD_VENDORS=/etc/OpenCL/vendors \
        inside "$1" python3.13 "${tests[@]}"
}

[ $# -gt 0 ] || set -- windows arm float32
for platform in "$@"; do
    echo "== $platform"
    if [ ! "$home/$platform.ready" -nt pyproject.toml ]; then
        rm -rf "${home:?}/$platform"
        "set_up_$platform" "$home/$platform"
        touch "$home/$platform.ready"
    fi
    "run_$platform" "$home/$platform"
done
