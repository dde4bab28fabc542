#!/usr/bin/env bash
# Unpacks the arm64 builds of isotile's libraries into a folder, for cmake/aarch64.cmake.
# apt works on lists of its own here, so this needs no root and changes nothing else.
set -euo pipefail

sysroot=${1:?usage: arm-sysroot.sh FOLDER}
packages="libjansson-dev libcurl4-openssl-dev libmicrohttpd-dev libpcre2-dev libutf8proc-dev libsodium-dev libcmocka-dev"

# This file records that the folder was made whole.
[ "$(cat "$sysroot/packages.txt" 2>/dev/null)" = "$packages" ] && exit 0
echo "Unpacking arm64 libraries into $sysroot, once" >&2

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state"/{lists,archives}/partial "$sysroot/usr/lib"
touch "$state/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state"
    -o Debug::NoLocking=1)
"${apt[@]}" update 2>/dev/null || true # some sources have nothing for arm64
# shellcheck disable=SC2086
"${apt[@]}" install --yes --download-only --no-install-recommends $packages 2>"$state/errors" ||
    { cat "$state/errors" >&2 && exit 1; }

ln -sfn usr/lib "$sysroot/lib"
for package in "$state"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" |
        tar -x -C "$sysroot" --keep-directory-symlink --exclude=./usr/share
done
echo "$packages" >"$sysroot/packages.txt"
