#!/usr/bin/env bash
# Installs whatever a job needs and this machine lacks, and says so first.
#
#   setup.sh build         the compiler and libraries
#   setup.sh test [VENV]   also clang, the linters, Open MPI, Redis, and the Python references in VENV
#   setup.sh arm SYSROOT   a compiler, an emulator and libraries for Arm; it fails where there are none
#   setup.sh bench VENV    also Open MPI, Redis, and llama.cpp, which pip compiles for this processor
set -euo pipefail
cd "$(dirname "$0")/.."

job=${1:-}
case $job in
build | test | arm | bench) ;;
*) echo "usage: setup.sh build|test|arm|bench [FOLDER]" >&2 && exit 2 ;;
esac
missing=()

# need PACKAGE COMMAND...: notes a Debian package if the command fails.
need() { "${@:2}" >/dev/null 2>&1 || missing+=("$1"); }
need_program() { need "$1" command -v "$2"; }
need_library() { need "$1" pkg-config --exists "$2"; }
has_header() { echo "#include <$1>" | cc -E -x c -; }
clang_links() { echo 'int main(void) {}' | clang "$@" -x c - -o /dev/null; }

# Homebrew installs for the user, and its packages are named but left to them.
name_homebrew_packages() {
    local names=() package
    for package in "${missing[@]}"; do
        case $package in
        build-essential) echo "Install Apple's compiler with: xcode-select --install" >&2 ;;
        libcurl4-openssl-dev) names+=(curl) ;;
        libedit-dev | libmicrohttpd-dev | libsodium-dev) names+=("${package%-dev}") ;;
        lib*-dev) package=${package#lib} && names+=("${package%-dev}") ;;
        *) names+=("${package%-build}") ;;
        esac
    done
    ((${#names[@]} == 0)) || echo "Install these and try again: brew install ${names[*]}" >&2
}

# Arguments go to apt-get.
install_packages() {
    ((${#missing[@]})) || return 0
    if [ "$(uname)" = Darwin ]; then
        name_homebrew_packages
        exit 1
    fi
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-true}" >/dev/null; then
        echo "Install these packages, here by their Debian names, and try again: ${missing[*]}" >&2
        exit 1
    fi
    echo "Installing with apt-get: ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$@" "${missing[@]}" >/dev/null
}

# A copy of the list inside the environment records that it was installed whole.
install_python() {
    local venv=$1 list=$2 record
    record=$venv/installed-$(basename "$(dirname "$list")").txt
    cmp -s "$list" "$record" && "$venv/bin/python" -c '' 2>/dev/null && return 0
    if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "$list needs Python 3.11 or later; put one first on the PATH" >&2
        exit 1
    fi
    echo "Installing $list into $venv; this takes some minutes, once" >&2
    "$venv/bin/python" -m pip --version >/dev/null 2>&1 || python3 -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --no-compile --requirement "$list"
    cp "$list" "$record"
}

if [ "$job" = arm ]; then
    if ! command -v apt-get >/dev/null || [ "$(uname -m)" != x86_64 ]; then
        echo "The cross build for Arm needs an x86-64 machine with apt-get" >&2
        exit 1
    fi
    scripts/arm-sysroot.sh "${2:?name the folder for the libraries}"
    need_program gcc-aarch64-linux-gnu aarch64-linux-gnu-gcc
    need libc6-dev-arm64-cross test -e /usr/aarch64-linux-gnu/include/stdio.h
    need_program qemu-user qemu-aarch64
    install_packages --no-remove # gcc-multilib would have to go
    exit
fi
if [ "$job" != build ] && [ "$(uname)" != Linux ]; then
    echo "The tests and benchmarks need Linux" >&2
    exit 1
fi

need build-essential has_header stdio.h
need_program cmake cmake
need_program ninja-build ninja
need_program pkg-config pkg-config
need_library libjansson-dev jansson
need_library libcurl4-openssl-dev libcurl
need_library libmicrohttpd-dev libmicrohttpd
need_library libpcre2-dev libpcre2-8
need_library libutf8proc-dev libutf8proc
need_library libsodium-dev libsodium
if command -v apt-get >/dev/null; then
    need ca-certificates test -s /etc/ssl/certs/ca-certificates.crt
    # Optional, so never the only reason to ask for a password.
    if ((EUID == 0 || ${#missing[@]})); then
        need_library libedit-dev libedit
        need_library libhiredis-dev hiredis
    fi
fi

if [ "$job" != build ]; then
    need python3-venv python3 -c 'import ensurepip, venv'
    need_library libopenmpi-dev ompi-c
    need_program openmpi-bin mpirun
    need_library libhiredis-dev hiredis
    need_program redis-server redis-server
    need iproute2 env PATH="$PATH:/usr/sbin:/sbin" ip -Version
fi
if [ "$job" = test ]; then
    need_program gcc gcc
    need_program clang clang
    need_program ccache ccache
    need_program curl curl
    need_program jq jq
    need locales test -f /usr/share/i18n/locales/tr_TR
    need_program clang-format clang-format
    need_program clang-tidy clang-tidy
    need_library libedit-dev libedit
    need_library libcmocka-dev cmocka
    need libsimde-dev has_header simde/simde-arch.h
    # Ubuntu's Chromium is a snap, which cannot run everywhere. Without a browser, the chat page's
    # tests are skipped.
    if grep -qsx ID=debian /etc/os-release; then
        need_program chromium-driver chromedriver
    fi
fi
if [ "$job" = bench ] || [ "$job" = test ]; then
    need_program g++ c++
fi
install_packages

# Afterwards, since older releases have no such package and bring the sanitizers with clang.
if [ "$job" = test ]; then
    missing=()
    need libclang-rt-dev clang_links -fsanitize=thread
    install_packages
fi

case $job in
test) [ -z "${2:-}" ] || install_python "$2" tests/requirements.txt ;;
bench) install_python "${2:?name the folder of the environment}" bench/requirements.txt ;;
esac
