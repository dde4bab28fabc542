"""A program written for CANN needs only set_env.sh, wherever the emulator's folder is."""

import shutil

import pytest

SHELLS = ["bash", "dash", "zsh"]


@pytest.fixture(scope="module")
def moved(build, tmp_path_factory):
    return shutil.copytree(build / "emulator", tmp_path_factory.mktemp("moved") / "an emulator")


@pytest.mark.parametrize("shell", SHELLS)
def test_set_env_finds_its_own_folder_and_may_be_read_twice(run, moved, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    script = """
        set -eu
        unset LD_LIBRARY_PATH
        cd "$1/lib64" && . ../set_env.sh && cd / && . "$1/set_env.sh"
        printenv ASCEND_TOOLKIT_HOME ASCEND_HOME_PATH LD_LIBRARY_PATH
        command -v npu-smi
    """
    expected = [moved, moved, moved / "lib64", moved / "bin/npu-smi"]
    assert run(shell, "-c", script, shell, moved).splitlines() == list(map(str, expected))


def test_set_env_away_from_the_emulator_fails(run, moved, tmp_path):
    script = shutil.copy(moved / "set_env.sh", tmp_path)
    assert "cannot find the emulator" in run("sh", "-c", '. "$0"', script, status=1)


def test_libraries_do_not_lead_back_to_the_build(run, build, moved):
    assert str(build) not in run("ldd", *moved.glob("lib64/*.so"), moved / "bin/npu-smi")


def test_npu_smi_owns_up_and_names_the_chip_where_build_scripts_look(run, moved):
    lines = run(moved / "bin/npu-smi", "info", env={"ISOTILE_NPU_COUNT": "3"}).splitlines()
    assert "emulator" in lines[0]
    assert [line.split()[1:3] for line in lines[6:-1]] == [[str(i), "910B2"] for i in range(3)]
    assert "usage" in run(moved / "bin/npu-smi", "reset", status=2)


def test_example_runs_in_strict_mode(check_emulator, moved):
    check_emulator(moved)


def test_checker_catches_the_mistake_that_the_example_suggests(run_acl, acl_example, moved):
    source = acl_example.replace("check(aclrtSynchronizeStream(stream));", "")
    finding = run_acl(moved, source, status=1)
    assert "aclrtMemcpy" in finding and "aclnnAdd" in finding


@pytest.mark.parametrize("language", ["-xc -std=c99", "-xc++ -std=c++11"])
def test_headers_compile_strictly(run, moved, language):
    headers = [*moved.glob("include/acl*/*.h"), *moved.glob("include/hccl/*.h")]
    alone = [header for header in headers if header.parent.name != "aclnnop"]
    flags = *language.split(), "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"
    run("clang", *flags, "-I", moved / "include", *alone, moved / "include/aclnnop/aclnn_add.h")
