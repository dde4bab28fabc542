"""Points a test's process, and those that it starts, at the build under test."""


def use_library(patch, build, cache):
    """For the Python packages. `cache` takes the place of the user's."""
    patch.setenv("ISOTILE_LIBRARY", str(build / "libisotile.so"))
    patch.setenv("ISOTILE_CACHE", str(cache))


def use_emulator(patch, build, **settings):
    """With its checker strict. A setting such as count=2 is ISOTILE_NPU_COUNT."""
    patch.setenv("ASCEND_TOOLKIT_HOME", str(build / "emulator"))
    for name, value in {"check": "strict", **settings}.items():
        patch.setenv(f"ISOTILE_NPU_{name.upper()}", str(value))
