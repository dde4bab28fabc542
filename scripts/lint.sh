#!/usr/bin/env bash
# Runs every linter. Arguments: a build folder that has the tests configured, and a number of jobs.
set -euo pipefail
cd "$(dirname "$0")/.."

build=$1
jobs=$2

python scripts/check_layers.py
python scripts/check_portable.py
find include src emulator tests bench examples -regex '.*\.\(c\|cpp\|h\|cu\|cuh\)' \
    -exec clang-format --dry-run --Werror {} +
clang-format --dry-run --Werror python/isotile/torch/shim/*
ruff check --quiet .
ruff format --quiet --check .

# The analyzer walks large graphs, and huge pages make that a tenth faster.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1

# The CUDA kernels are checked as the C that the harness makes of them.
check_c() {
    local needs_toolkit=()
    if ! grep -q /cuda/module/ "$build/compile_commands.json"; then
        echo "Without nvcc, clang-tidy skips the CUDA back end."
        needs_toolkit=(-not -path '*/cuda/*/*')
    fi
    find src emulator tests bench examples -regex '.*\.cu?' "${needs_toolkit[@]}" -print0 |
        xargs -0 -P "$jobs" -n 4 clang-tidy --quiet -p "$build"
}

# The NEON headers, which no file includes on x86-64. They need the cross compiler's C library.
check_neon() {
    if ! command -v aarch64-linux-gnu-gcc >/dev/null; then
        echo "Without a compiler for Arm, clang-tidy skips the NEON headers."
        return
    fi
    printf '#include "backends/cpu/kernels/%s.h"\n' lanes vec_math >"$build/neon.c"
    for arch in armv8-a armv8.2-a+dotprod; do
        clang-tidy --quiet --config-file=.clang-tidy "$build/neon.c" -- --target=aarch64-linux-gnu \
            -march=$arch -std=c11 -D_GNU_SOURCE -DKERNEL_SET=neon -I "$PWD/src" -I include
    done
}

# The shim is compiled as one unit, which spares reading torch's headers for each file.
check_shim() {
    local torch
    torch=$(python -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])')
    printf '#include "%s" // NOLINT\n' python/isotile/torch/shim/*.cpp >"$build/shim.cpp"
    clang-tidy --quiet --config-file=.clang-tidy --header-filter=/shim/ "$build/shim.cpp" -- -std=c++20 -I . \
        -isystem src/eager -isystem include -isystem "$torch/include"
}

# The headers for Ascend C, with the helpers that the emitter pastes into a kernel for each chip.
# Addresses are numbers there, and x != x is the test for a NaN that every unit has.
check_ascend_c() {
    printf '#include "%s"\n' kernel_operator.h {arithmetic,a2,tiles}.h >"$build/ascend_a2.cpp"
    printf '#include "%s"\n' simt_api/asc_{bf16,fp16,fp8}.h {arithmetic,950,tiles,cube}.h >"$build/ascend_950.cpp"
    printf 'namespace threads {\n#include "threads.h"\n}\n' >>"$build/ascend_950.cpp"
    clang-tidy --quiet --config-file=.clang-tidy --header-filter='ascend.c/' "$build"/ascend_{a2,950}.cpp \
        examples/*.cpp --checks=-performance-no-int-to-ptr,-misc-redundant-expression \
        -- -std=c++20 -I include -I include/isotile/ascend-c -I src/tile/ascend_c/helpers
}

check_types() { mypy --no-error-summary; }

# All at once, since only the first can keep several cores busy.
checks=(check_c check_neon check_shim check_ascend_c check_types)
export build jobs
export -f "${checks[@]}"
printf '%s\n' "${checks[@]}" |
    xargs -P "${#checks[@]}" -n 1 bash -euo pipefail -c 2> >(grep -v ' generated\.$' >&2)
echo "The linters found nothing."
