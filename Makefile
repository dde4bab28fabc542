# Short names for the usual jobs. CMake does the building; docs/development.md has the details.

BUILD ?= build
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
VENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/isotile/venv
ARM_SYSROOT ?= $(dir $(VENV))arm64
PYTHON := $(VENV)/bin/python

# $(call cmake_build,folder,options,target)
cmake_build = cmake -S . -B $(1) -G Ninja --log-level=WARNING $(2) >/dev/null && \
	cmake --build $(1) -j $(JOBS) $(if $(3),--target $(3))
GCC := -DCMAKE_C_COMPILER=gcc
CLANG := -DCMAKE_C_COMPILER=clang
CHECKED := -DISOTILE_TESTS=ON -DISOTILE_WERROR=ON
THREADED := isotile_cli $(patsubst tests/api/%.c,api_%,$(wildcard tests/api/test_*.c)) base_test_pool runtime_test_streams
SANITIZE := -DISOTILE_SANITIZE=address,undefined
FUZZED := -DISOTILE_TESTS=ON -DISOTILE_CUDA=OFF $(SANITIZE),fuzzer-no-link
# The tests that build isotile again, such as through pip, then find its objects in the cache.
CACHED := -DCMAKE_C_COMPILER_LAUNCHER=ccache
# nvcc's work does not depend on the C compiler, so only the first of the tests' builds runs it.
LIKE_GCC := $(CHECKED) -DISOTILE_CUDA_KERNELS=$(abspath $(BUILD))/gcc/cuda/kernels.fatbin
# The quick run's Arm build is hardly optimised, and also tests what stands in for Linux's own calls.
ARM := -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake -DCMAKE_SYSROOT="$(ARM_SYSROOT)" $(CHECKED) \
	$(foreach option,QUICK_BUILD PORTABLE,-DISOTILE_$(option)=$(if $(ISOTILE_TEST_LONG),OFF,ON))
EMULATED := isotile_cli api_test_kernels $(addprefix backends_test_,kernels blocks) $(addprefix base_test_,fpenv waits)

.PHONY: all run install fuzz gpu-check lint format bench soak clean
.PHONY: test test-sanitized test-clang test-long test-manual test-faults test-builds test-packages test-programs

all:
	@scripts/setup.sh build
	@$(call cmake_build,$(BUILD))

# MODEL and PROMPT reach the script unexpanded, through the environment.
given = $(if $(filter command line,$(origin $(1))),$(value $(1)))
unexport MODEL PROMPT
run: export QUICK_MODEL := $(call given,MODEL)
run: export QUICK_PROMPT := $(call given,PROMPT)
run: all
	@scripts/quick-start.sh $(BUILD)/isotile

install: all
	cmake --install $(BUILD) $(if $(PREFIX),--prefix "$(PREFIX)")

# pip fetches the Python packages while the compilers work.
test-builds:
	@scripts/setup.sh test
	@$(MAKE) --no-print-directory -j2 test-packages test-programs

test-packages:
	@scripts/setup.sh test "$(VENV)"

test-programs:
	@export CCACHE_BASEDIR="$(CURDIR)" CCACHE_DEPEND=1 && \
		$(call cmake_build,$(BUILD)/gcc,$(GCC) $(CHECKED) $(CACHED) -DISOTILE_TEST_SIMDE=$(ISOTILE_TEST_LONG))
	@if scripts/setup.sh arm "$(ARM_SYSROOT)"; then $(call cmake_build,$(BUILD)/arm,$(ARM),$(EMULATED)); \
		else rm -rf $(BUILD)/arm; fi

test: test-builds
	@"$(PYTHON)" tests/run.py $(BUILD) gcc

test-sanitized: test-builds
	@$(call cmake_build,$(BUILD)/sanitized,$(GCC) $(LIKE_GCC) $(SANITIZE))
	@"$(PYTHON)" tests/run.py $(BUILD) sanitized

test-clang: test-builds
	@$(call cmake_build,$(BUILD)/threads,$(CLANG) $(LIKE_GCC) -DISOTILE_SANITIZE=thread,$(THREADED))
	@$(if $(ISOTILE_TEST_LONG),$(call cmake_build,$(BUILD)/clang,$(CLANG) $(LIKE_GCC)))
	@"$(PYTHON)" tests/run.py $(BUILD) threads clang

test-long:
	@$(MAKE) --no-print-directory test-clang test-sanitized test ISOTILE_TEST_LONG=1

test-manual: test-builds
	@ISOTILE_BUILD=$(BUILD)/gcc ISOTILE_TEST_LONG=1 PYTHONDONTWRITEBYTECODE= \
		PYTHONPYCACHEPREFIX="$(abspath $(BUILD))/bytecode" "$(PYTHON)" -m pytest -q -pno:cacheprovider tests/manual

# ARGS name targets and --seconds for each.
fuzz:
	@scripts/setup.sh test "$(VENV)"
	@$(call cmake_build,$(BUILD)/fuzz,$(CLANG) $(FUZZED),fuzzer)
	@PYTHONPATH=python:tests/support "$(PYTHON)" -m tests.fuzz.search --fuzzer $(BUILD)/fuzz/tests/fuzz/fuzzer \
		--work $(BUILD)/fuzz/work $(ARGS)

test-faults: test-builds
	@ISOTILE_BUILD=$(BUILD)/gcc ISOTILE_TEST_LONG=1 ISOTILE_TEST_FAULTS=all "$(PYTHON)" -m pytest -sv tests/faults $(ARGS)

# Installs nothing, and so takes CMake's default generator. ARGS go to gpu_check.
gpu-check:
	@cmake -S . -B $(BUILD)/gpu-check --log-level=WARNING -DISOTILE_GPU_CHECK=ON >/dev/null
	@cmake --build $(BUILD)/gpu-check -j $(JOBS) >/dev/null
	@$(BUILD)/gpu-check/gpu_check $(ARGS)

lint:
	@scripts/setup.sh test "$(VENV)"
	@cmake -S . -B $(BUILD)/clang -G Ninja $(CLANG) $(CHECKED) >/dev/null
	@PATH="$(VENV)/bin:$$PATH" scripts/lint.sh $(BUILD)/clang $(JOBS)

format:
	@scripts/setup.sh test "$(VENV)"
	find include src emulator tests bench examples -regex '.*\.\(c\|cpp\|h\|cu\|cuh\)' -exec clang-format -i {} +
	clang-format -i python/isotile/torch/shim/*
	"$(PYTHON)" -m ruff format .

# BENCH names a script of bench/.
BENCH ?= compare
bench: all
	@scripts/setup.sh bench "$(VENV)"
	@cmake --build $(BUILD) --target bench_limits bench_pieces bench_placement bench_rounds bench_weight_types
	"$(PYTHON)" bench/$(BENCH).py --build $(BUILD) $(ARGS)

soak: all
	python3 bench/soak.py --build $(BUILD) $(ARGS)

clean:
	rm -rf $(BUILD)
