# shellcheck shell=bash
# Installs programs that are missing. The scripts beside this file source it.

# need_package PROGRAM DEBIAN_PACKAGE
need_package() {
    is_installed_program "$1" && return
    if ! command -v apt-get >/dev/null; then
        echo "$1 is missing; install it (Debian calls it $2) and run this again" >&2
        exit 1
    fi
    if [ -z "${package_lists_updated:-}" ]; then
        as_root apt-get update -qq
        package_lists_updated=yes
    fi
    as_root DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$2"
}

# need_rust_component rustfmt|clippy
need_rust_component() {
    cargo "${1#rust}" --version >/dev/null 2>&1 || rustup component add "$1"
}

# need_server PROGRAM DEBIAN_PACKAGE SERVICE
# Debian starts a server when it is installed. One that was there before is left as it is.
need_server() {
    is_installed_program "$1" && return
    need_package "$1" "$2"
    if [ -d /run/systemd/system ]; then as_root systemctl stop "$3"; fi
    if command -v systemctl >/dev/null; then as_root systemctl --quiet disable "$3"; fi
}

is_installed_program() {
    PATH=$PATH:/usr/sbin command -v "$1" >/dev/null
}

as_root() {
    if [ "$(id -u)" = 0 ]; then env "$@"; else sudo env "$@"; fi
}
