# shellcheck shell=bash disable=SC2034 # the variables are for the scripts that source this
# What the scripts of this folder share.
set -euo pipefail
export LC_ALL=C
umask 022
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
top=$(dirname "$here")

fail() { echo "${0##*/}: $*" >&2; exit 1; }
usage() { sed -n '2,/^[^#]/s/^# //p' "$0" | grep -v '^shellcheck' >&2; exit 2; }

need() { # TOOL...
    local tool remedy
    for tool; do
        case $tool in
        cargo) remedy="install Rust with rustup" ;;
        cc) remedy="install the package gcc" ;;
        readelf) remedy="install the package binutils" ;;
        dpkg-deb) remedy="install the package dpkg, which EL9 has in EPEL" ;;
        rpmbuild) remedy="install the package rpm on Debian or Ubuntu, or rpm-build on EL9" ;;
        cargo-zigbuild) remedy="in $top, run: python3 -m venv target/zig && target/zig/bin/pip install -r packaging/requirements.txt" ;;
        *) remedy="install the package $tool" ;;
        esac
        command -v "$tool" >/dev/null || fail "$tool is missing; $remedy"
    done
}

version=$(sed -n '/^\[package\]/,/^\[/s/^version = "\(.*\)"/\1/p' "$top/Cargo.toml")
[ -n "$version" ] || fail "Cargo.toml has no version"
# For dpkg and rpm, only a tilde puts 1.0.0-rc.1 before 1.0.0.
package_version=${version//-/\~}

summary="Prometheus and OpenTelemetry exporter for AMD GPUs and CPUs"
description="Serves or pushes the activity, temperatures, power, errors and health of
Instinct, Radeon and APU devices, and which jobs use them. It reads the
driver's files, and uses amd-smi where ROCm is installed."

# Sets machine, libraries, and glibc, which is the oldest that BINARY runs on, or empty for a static program.
inspect() { # BINARY
    local elf
    need readelf
    elf=$(readelf --wide --file-header --dynamic --version-info -- "$1") || fail "$1 is not an ELF program"
    machine=$(sed -n 's/^ *Machine: *//p' <<<"$elf")
    case $machine in
    *X86-64) machine=x86_64 ;;
    AArch64) machine=aarch64 ;;
    *) fail "$1 is for $machine, but packages are built for amd64 and arm64" ;;
    esac
    mapfile -t libraries < <(sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' <<<"$elf")
    glibc=$(sed -n 's/.*Name: GLIBC_\([0-9.]\+\).*/\1/p' <<<"$elf" | sort -V | tail -1)
}

is_of_glibc() { # LIBRARY
    case $1 in
    libc.so.6 | libm.so.6 | libdl.so.2 | libpthread.so.0 | librt.so.1 | libutil.so.1 | ld-linux-*) ;;
    *) return 1 ;;
    esac
}
