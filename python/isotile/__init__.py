"""Language model inference that gives the same bits for the same seed.

    from isotile import LLM, SamplingParams

    outputs = LLM("owner/name").generate(["Hi"], SamplingParams(seed=1, max_tokens=16))
    print(outputs[0].outputs[0].text)

Importing this package loads only the standard library. The C library is loaded on first use.
"""

from typing import TYPE_CHECKING

from ._errors import (
    AbortedError,
    ArgumentTypeError,
    ChatTemplateError,
    ClosedError,
    CompilerError,
    ContextLengthError,
    DeviceError,
    FindingError,
    IndexRangeError,
    InvalidArgumentError,
    IsotileError,
    KernelAssertionError,
    KernelFormatError,
    KernelResourcesError,
    LibraryError,
    ModelFormatError,
    ModelNotFoundError,
    NetworkError,
    NumericError,
    OutOfMemoryError,
    SetupError,
    StorageError,
    UnsupportedError,
)

__all__ = [
    "LLM",
    "AbortedError",
    "ArgumentTypeError",
    "ChatTemplateError",
    "ClosedError",
    "CompilerError",
    "CompletionOutput",
    "ContextLengthError",
    "DeviceError",
    "Delta",
    "EmbeddingOutput",
    "EmbeddingRequestOutput",
    "FindingError",
    "IndexRangeError",
    "InvalidArgumentError",
    "IsotileError",
    "KernelAssertionError",
    "KernelFormatError",
    "KernelResourcesError",
    "LibraryError",
    "Logprob",
    "ModelFormatError",
    "ModelNotFoundError",
    "NetworkError",
    "NumericError",
    "OutOfMemoryError",
    "PoolingParams",
    "RequestOutput",
    "SamplingParams",
    "Speculation",
    "SetupError",
    "StorageError",
    "StructuredOutputsParams",
    "UnsupportedError",
]

# Every `import triton` imports this package, so the engine's modules wait until they are wanted.
_ENGINE_NAMES = {
    "LLM": "._llm",
    **dict.fromkeys(
        ["CompletionOutput", "Delta", "Logprob", "RequestOutput", "Speculation"], "._outputs"
    ),
    **dict.fromkeys(["EmbeddingOutput", "EmbeddingRequestOutput", "PoolingParams"], "._embedding"),
    "SamplingParams": "._sampling",
    "StructuredOutputsParams": "._structured",
}

# Tracebacks and pickles then name the classes as users import them.
for _name in set(__all__) - set(_ENGINE_NAMES):
    globals()[_name].__module__ = __name__

if TYPE_CHECKING:
    from . import ops as ops
    from ._embedding import EmbeddingOutput, EmbeddingRequestOutput, PoolingParams
    from ._llm import LLM
    from ._outputs import CompletionOutput, Delta, Logprob, RequestOutput, Speculation
    from ._sampling import SamplingParams
    from ._structured import StructuredOutputsParams

    __version__: str
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "ops":
            return import_module(".ops", __name__)
        if name in _ENGINE_NAMES:
            for each, home in _ENGINE_NAMES.items():
                found = getattr(import_module(home, __name__), each)
                found.__module__ = __name__
                globals()[each] = found
            return globals()[name]
        if name != "__version__":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._abi import functions

        return functions().version().decode()

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
