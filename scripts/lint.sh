#!/usr/bin/env bash
# Runs every linter. Arguments: a build folder that has the tests configured, and a number of jobs.
set -euo pipefail
cd "$(dirname "$0")/.."

build=$1
jobs=$2

find include src emulator tests bench examples -name '*.[ch]' -exec clang-format --dry-run --Werror {} +
ruff check --quiet .
ruff format --quiet --check .
mypy --no-error-summary
find src emulator tests bench examples -name '*.c' -print0 |
    xargs -0 -P "$jobs" -n 4 clang-tidy --quiet -p "$build" 2> >(grep -v ' generated\.$' >&2)
echo "The linters found nothing."
