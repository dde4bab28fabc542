"""What has been released may only be added to."""

import re

import pytest

from surface import ROOT, c_abi, names, output, released

HEADER = (ROOT / "include/isotile.h").read_text()


def numbers(fact):
    return [int(word) for word in re.findall(r"\b\d+\b", fact)]


def breaks_of_struct(struct, old, new):
    """A program leaves anything in its padding, and a library takes all bytes past the end that it
    knows for options. So new fields must fill exactly the bytes that the struct gains."""
    (old_size,), (new_size,) = (numbers(abi[f"struct {struct}"]) for abi in (old, new))
    added = [numbers(new[x]) for x in new.keys() - old if x.startswith(f"field {struct}.")]
    if added and f"field {struct}.size" not in old:
        yield f"{struct} has no `size`, so it cannot grow"
    elif any(offset < old_size for offset, *_ in added):
        yield f"a new field of {struct} lies within its released {old_size} bytes"
    elif sum(n_bytes for _, n_bytes, *_ in added) != new_size - old_size:
        yield f"the new fields of {struct} leave padding"


def breaks(old, new):
    for name, fact in old.items():
        if name.startswith("struct ") and name in new:
            yield from breaks_of_struct(name.split()[1], old, new)
        elif new.get(name) != fact:
            yield f"{name} was `{fact}`, and is `{new.get(name)}`"


@pytest.fixture(scope="module")
def abi():
    return c_abi(HEADER)


def test_the_header_keeps_the_released_abi(abi):
    assert list(breaks(released("abi.txt"), abi)) == []


def test_the_library_exports_the_headers_functions_and_nothing_else(abi, build):
    exports = output("nm", "-D", "--defined-only", "-j", build / "libisotile.so").split()
    assert set(exports) == {name.split()[1] for name in abi if name.startswith("function ")}


def test_the_header_has_the_librarys_version(isotile):
    version = ".".join(re.findall(r"#define ISOTILE_VERSION_\w+ (\d+)", HEADER))
    assert isotile("--version").stdout.split()[:2] == ["isotile", version]


def test_no_command_flag_or_python_name_is_gone(build):
    present = names(build / "isotile")
    for name, words in released("names.txt").items():
        assert set(words.split()) <= set(present[name].split()), name


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("} isotile_hub_options;", "double x; } isotile_hub_options;", None),
        ("} isotile_finish;", ", ISOTILE_X } isotile_finish;", None),
        ("void *memory", "void *renamed", None),
        ("void *memory", "void **memory", "function isotile_free was"),
        ("isotile_free(", "isotile_release(", "function isotile_free was"),
        ("size_t index, const float", "int index, const float", "callback isotile_score_fn was"),
        ("ISOTILE_PIPE_V,", "ISOTILE_X, ISOTILE_PIPE_V,", "constant ISOTILE_PIPE_V was `2`"),
        ("float top_p;", "int32_t top_p;", "field isotile_sampling.top_p was"),
        ("} isotile_hub_options;", "bool x; } isotile_hub_options;", "leave padding"),
        ("isotile_norm norm;", "isotile_norm norm; int x;", "within its released"),
        ("} isotile_tensor;", "double x; } isotile_tensor;", "cannot grow"),
    ],
)
def test_a_break_is_told_from_an_addition(abi, old, new, complaint):
    assert old in HEADER
    found = list(breaks(abi, c_abi(HEADER.replace(old, new))))
    assert complaint in found[0] if complaint else not found
