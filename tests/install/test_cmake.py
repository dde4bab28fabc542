"""What `cmake --install` leaves is all that a C or C++ program needs."""

import re

import pytest

CONSUMER = """
cmake_minimum_required(VERSION 3.18)
project(consumer C)
find_package(isotile 0.1 REQUIRED)
add_executable(generate "${EXAMPLE}")
target_link_libraries(generate PRIVATE isotile::isotile)
"""
STRICT = "-Wall", "-Wextra", "-pedantic", "-Werror"


@pytest.fixture(scope="module")
def prefix(run, build, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", build, "--prefix", prefix)
    return prefix


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.rglob("libisotile.so"))


@pytest.fixture(scope="module")
def flags(run, library):
    env = {"PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    found = run("pkg-config", "--cflags", "--libs", "isotile", env=env).split()
    return [*found, f"-Wl,-rpath,{library.parent}"]


@pytest.fixture
def example(pytestconfig):
    return pytestconfig.rootpath / "examples/generate.c"


def test_command_runs(run, prefix, model):
    assert run(prefix / "bin/isotile", "run", model, "Hello") == "Hi!\n"


def test_example_builds_as_c99_through_pkg_config(run, flags, example, model, tmp_path):
    program = tmp_path / "generate"
    run("cc", "-std=c99", *STRICT, example, *flags, "-o", program)
    assert run(program, model, "Hello") == "Hi!\n"
    assert "absent" in run(program, tmp_path / "absent", "Hello", status=1)


def test_example_builds_through_find_package(run, prefix, example, model, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER)
    options = f"-DCMAKE_PREFIX_PATH={prefix}", f"-DEXAMPLE={example}"
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", *options)
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/generate", model, "Hello") == "Hi!\n"


def test_emulator_is_installed_beside_the_library(check_emulator, library):
    check_emulator(library.parent / "isotile/emulator")


def test_header_compiles_and_links_as_cpp(run, flags, tmp_path):
    source = tmp_path / "main.cpp"
    source.write_text("#include <isotile.h>\nint main() { return !*isotile_version(); }\n")
    run("clang", "-std=c++11", *STRICT, source, *flags, "-o", tmp_path / "main")
    run(tmp_path / "main")


def test_library_exports_exactly_the_headers_functions(run, prefix, library):
    header = (prefix / "include/isotile.h").read_text()
    declared = re.findall(r"^ISOTILE_API [^(]*\b(isotile_\w+)\(", header, re.MULTILINE)
    symbols = run("nm", "--dynamic", "--defined-only", library).splitlines()
    assert sorted(line.split()[-1] for line in symbols) == sorted(declared)


@pytest.mark.parametrize("has_pkg_config", [True, False])
def test_failed_configure_names_all_missing_packages(run, pytestconfig, tmp_path, has_pkg_config):
    env = {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    options = [] if has_pkg_config else [f"-DPKG_CONFIG_EXECUTABLE={tmp_path / 'absent'}"]
    message = run("cmake", "-S", pytestconfig.rootpath, "-B", tmp_path, *options, status=1, env=env)
    [packages] = re.findall(r"apt-get install (.*)", message)
    assert {"libjansson-dev", "libmicrohttpd-dev", "libsodium-dev"} < set(packages.split())
    assert ("pkg-config" in packages) != has_pkg_config
