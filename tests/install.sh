# shellcheck shell=bash
# Installs programs that are missing. The scripts beside this file source it.

# need_package PROGRAM DEBIAN_PACKAGE
need_package() {
    PATH=$PATH:/usr/sbin command -v "$1" >/dev/null && return
    if ! command -v apt-get >/dev/null; then
        echo "$1 is missing; install it (Debian calls it $2) and run this again" >&2
        exit 1
    fi
    local as_root=(env)
    [ "$(id -u)" = 0 ] || as_root=(sudo env)
    if [ -z "${package_lists_updated:-}" ]; then
        "${as_root[@]}" apt-get update -qq
        package_lists_updated=yes
    fi
    "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$2"
}

# need_rust_component rustfmt|clippy
need_rust_component() {
    cargo "${1#rust}" --version >/dev/null 2>&1 || rustup component add "$1"
}
