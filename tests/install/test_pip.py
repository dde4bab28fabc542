"""pip installs a package and a command that work away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from rebuilding import reuse_of

MODULES = {"libisotile-mpi.so", "libisotile-cuda.so"}
USE = """
import importlib.metadata, importlib.util, sys, isotile, tcuscan, tcuscan_ops
assert tcuscan.run_copy is tcuscan_ops.run_copy and isotile.ops.get_num_threads() > 0
assert isotile.__file__.startswith(sys.prefix)
assert not [need for need in importlib.metadata.requires("isotile") or [] if "extra" not in need]
[entry] = importlib.metadata.entry_points(group="triton.backends")
assert (entry.name, entry.value) == ("isotile", "isotile.triton")
assert importlib.util.find_spec(entry.value).origin.startswith(sys.prefix)
assert "triton" in importlib.metadata.metadata("isotile").get_all("Provides-Extra")
assert isotile.__version__ == importlib.metadata.version("isotile")
print(isotile.LLM(sys.argv[1]).generate("Hello")[0].outputs[0].text, isotile.__version__)
"""


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("pip")


@pytest.fixture(scope="module")
def repository(run, pytestconfig, work):
    """The working tree as one commit, so that uncommitted changes are tested too."""
    root, repository = pytestconfig.rootpath, work / "repository"
    if not (root / ".git").exists():
        pytest.skip("the sources are not a git checkout")
    names = run("git", "-C", root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in names.split("\0"):
        if (root / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, repository / name)
    git = "git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Test")
    return repository


@pytest.fixture(scope="module")
def build_env(build, work):
    """Skips without the build back end."""
    fetch = [sys.executable, "-m", "pip", "download", "--dest", work / "wheels", "--retries", "1"]
    if subprocess.run([*fetch, "scikit-build-core"], capture_output=True).returncode != 0:
        pytest.skip("scikit-build-core could not be downloaded")
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(work / "wheels"), "PIP_NO_CACHE_DIR": "1"}
    env |= {"TMPDIR": str(work), "CMAKE_BUILD_PARALLEL_LEVEL": str(len(os.sched_getaffinity(0)))}
    variables, caching = reuse_of(build, work)
    env |= {
        "SKBUILD_CMAKE_DEFINE": ";".join(variables),
        "SKBUILD_BUILD_DIR": "build/gcc",
        **caching,
    }
    return env


@pytest.fixture
def check_install(run, model, build_env, check_emulator, tmp_path):
    def check_install(requirement):
        run(sys.executable, "-m", "venv", tmp_path)
        python, command = tmp_path / "bin/python", tmp_path / "bin/isotile"
        run(python, "-m", "pip", "install", requirement, env=build_env)
        assert command.read_bytes().startswith(b"\x7fELF")
        assert run(command, "run", model, "Hello") == "Hi!\n"
        run(command, "run", status=2)
        version = json.loads(run(command, "info", "--json"))["version"]
        assert run(python, "-c", USE, model) == f"Hi! {version}\n"
        modules = sorted(tmp_path.glob("lib/**/libisotile-mpi.so"))
        beside = [tmp_path / "lib/isotile", next(tmp_path.glob("lib/**/libisotile.so")).parent]
        assert [module.parent for module in modules] in ([], beside)
        check_emulator(Path(run(python, "-m", "isotile.emulator").strip()))

    return check_install


def test_wheel_from_a_git_url(run, repository, build_env, check_install, work):
    url = f"git+{repository.as_uri()}"
    run(sys.executable, "-m", "pip", "wheel", "--wheel-dir", work, url, env=build_env)
    [wheel] = work.glob("isotile-*-py3-none-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]
    for_torch = {"_eager/libisotile_eager.so", "_eager/eager.h", "torch/shim/operators.cpp"}
    assert {f"isotile/{name}" for name in for_torch} <= set(names)
    assert "isotile/include/isotile/ascend-c/kernel_operator.h" in names
    whole_folders = tuple(f"isotile/{x}/" for x in ("_emulator", "_eager", "torch/shim", "include"))
    names = [name for name in names if not name.startswith(whole_folders)]
    others = {os.path.basename(name) for name in names if not name.endswith((".py", "/"))}
    assert others - MODULES == {"isotile", "libisotile.so", "py.typed"}
    check_install(wheel)


@pytest.mark.long
def test_folder(repository, check_install):
    check_install(repository)
