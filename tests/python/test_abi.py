"""The package's picture of isotile.h is the C compiler's."""

import ctypes
import os
import subprocess
import sys

from isotile import _abi, _errors

STRUCTS = {
    "isotile_error": _abi.Error,
    "isotile_logprob": _abi.Logprob,
    "isotile_hub_options": _abi.HubOptions,
    "isotile_chat_options": _abi.ChatOptions,
    "isotile_grammar_options": _abi.GrammarOptions,
    "isotile_engine_options": _abi.EngineOptions,
    "isotile_engine_info": _abi.EngineInfo,
    "isotile_engine_stats": _abi.EngineStats,
    "isotile_speculation": _abi.Speculation,
    "isotile_sampling": _abi.Sampling,
    "isotile_embedding_options": _abi.EmbeddingOptions,
    "isotile_output": _abi.Output,
    "isotile_tensor": _abi.Tensor,
    "isotile_update": _abi.Update,
}

STATUSES = {
    "INVALID": _errors.InvalidArgumentError,
    "NOT_FOUND": _errors.ModelNotFoundError,
    "FORMAT": _errors.ModelFormatError,
    "UNSUPPORTED": _errors.UnsupportedError,
    "IO": _errors.StorageError,
    "NETWORK": _errors.NetworkError,
    "MEMORY": _errors.OutOfMemoryError,
    "CONTEXT": _errors.ContextLengthError,
    "TEMPLATE": _errors.ChatTemplateError,
    "NUMERIC": _errors.NumericError,
    "TYPE": _errors.ArgumentTypeError,
    "INDEX": _errors.IndexRangeError,
    "ABORTED": _errors.AbortedError,
}


def facts():
    for name, struct in STRUCTS.items():
        yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
        for field, kind in struct._fields_:
            member, place = f"(({name} *)0)->{field}", getattr(struct, field)
            is_real = kind in (ctypes.c_float, ctypes.c_double)
            yield f"offsetof({name}, {field}) == {place.offset}"
            yield f"sizeof {member} == {place.size}"
            yield f"_Generic({member}, float: 1, double: 1, default: 0) == {is_real:d}"
    for name, value in vars(_abi).items():
        if name.isupper() and isinstance(value, int):
            yield f"ISOTILE_{name} == {value}"
    numbers = {error: number for number, error in _errors.BY_STATUS.items()}
    for name, error in STATUSES.items():
        yield f"ISOTILE_ERR_{name} == {numbers[error]}"


def python(code, **env):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


def test_sizes_offsets_and_constants_equal_the_compilers(pytestconfig):
    assert set(STRUCTS.values()) >= set(_abi.Sized.__subclasses__())
    source = "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts())
    header = pytestconfig.rootpath / "include/isotile.h"
    command = ["cc", "-std=c11", "-fsyntax-only", "-include", header, "-x", "c", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_version_is_the_commands(isotile):
    from isotile import __version__

    assert __version__ in isotile("--version").stdout.split()


def test_import_loads_only_the_standard_library():
    done = python(
        "import sys; before = set(sys.modules); import isotile\n"
        "print({name.split('.')[0] for name in {*sys.modules} - before} - sys.stdlib_module_names)",
        ISOTILE_LIBRARY="absent.so",
    )
    assert done.stdout == "{'isotile'}\n", done.stderr


def test_missing_library_is_explained(model):
    done = python(f"import isotile; isotile.LLM({str(model)!r})", ISOTILE_LIBRARY="absent.so")
    last_line = done.stderr.splitlines()[-1]
    assert last_line.startswith("isotile.LibraryError") and "absent.so" in last_line
