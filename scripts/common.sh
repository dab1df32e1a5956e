# shellcheck shell=bash
# What the scripts share. They run from the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# shellcheck disable=SC2034 # the scripts that build use it
libraries=(libbpf-dev libcurl4-openssl-dev libdeflate-dev libdw-dev libelf-dev libiberty-dev libjansson-dev liblzma-dev
    libprotobuf-c-dev libstb-dev libunistring-dev libzstd-dev libzycore-dev libzydis-dev)

install_cross_compilers() {
    install_missing {gcc,g++}-{i686-linux-gnu,aarch64-linux-gnu,arm-linux-gnueabihf} \
        libc6-dev-{i386,arm64,armhf}-cross libc6-i386 lib32stdc++6
}

# install_jdks RELEASE...: each with its sources. Debian has only 17.
install_jdks() {
    local release
    for release in "$@"; do
        if [ "$release" = 17 ]; then
            install_missing openjdk-17-jdk-headless openjdk-17-source
        else
            from_conda_forge "jdk-$release" "openjdk=$release"
        fi
    done
}

install_test_tools() {
    install_missing binutils clang dwz g++ golang-go libc6-dbg libcmocka-dev libdebuginfod1 libssl-dev \
        linux-perf lld llvm musl-tools procps rustc util-linux
    install_missing make               # for a build to profile
    install_missing gdb qemu-user zstd # for cores
    install_missing lld-16 llvm-16     # for Mach-O
    install_missing nodejs python3-dev ruby
    install_missing libdevel-nytprof-perl openssl protobuf-compiler python3-protobuf python3-yaml systemd
    [ -d build-tools/otel-proto/opentelemetry ] ||
        from_conda_forge otel-proto --no-deps opentelemetry-proto=1.45 || true
    install_jdks 17
    install_cross_compilers
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_missing() {
    local package missing=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian. Install the equivalents of: $*" >&2
        return
    fi
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) = *'ok installed'* ]] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing Debian packages: ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# from_conda_forge FOLDER PACKAGE...: for the few tools that Debian 12 lacks.
from_conda_forge() {
    local prefix=$PWD/build-tools/$1
    shift
    [ ! -d "$prefix/bin" ] && [ ! -d "$prefix/lib" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "$* comes from conda-forge, which needs micromamba" >&2
        return 1
    fi
    echo "Installing from conda-forge: $*" >&2
    micromamba create -y -q -p "$prefix" -c conda-forge "$@" >/dev/null
}

install_node_tools() {
    command -v npm >/dev/null || install_missing nodejs npm
    [ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --silent
}

# [BUILD_TARGET=FILE] build FOLDER [MESON OPTION...]
build() {
    local folder=$1
    shift
    if [ ! -e "$folder/build.ninja" ]; then
        meson setup "$folder" "$@" >/dev/null || meson setup "$folder" "$@"
    elif [ $# -gt 0 ]; then
        meson configure "$folder" "$@" >/dev/null
    fi
    # Meson says a screenful whenever it regenerates, which is worth reading only if that fails.
    ninja -C "$folder" build.ninja >/dev/null || true
    ninja -C "$folder" --quiet ${BUILD_TARGET:+"$BUILD_TARGET"} >&2
}

build_sanitized() {
    install_missing clang libclang-rt-14-dev libcmocka-dev
    CC=clang build build-sanitized -Dtests=true -Dwerror=true -Doptimization=1 \
        -Db_sanitize=address,undefined -Db_lundef=false
}

# Debian forbids perf events to ordinary users.
with_perf_access() {
    if [ "$(cat /proc/sys/kernel/perf_event_paranoid)" -gt 2 ] && [ "$(id -u)" != 0 ]; then
        echo "kernel.perf_event_paranoid forbids profiling to ordinary users, so using sudo" >&2
        sudo "$@"
    else
        "$@"
    fi
}
