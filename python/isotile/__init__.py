"""Language model inference that gives the same bits for the same seed.

    from isotile import LLM, SamplingParams

    outputs = LLM("owner/name").generate(["Hi"], SamplingParams(seed=1, max_tokens=16))
    print(outputs[0].outputs[0].text)

Importing this package loads only the standard library. The C library is loaded on first use.
"""

from typing import TYPE_CHECKING

from ._errors import (
    ArgumentTypeError,
    ChatTemplateError,
    ClosedError,
    ContextLengthError,
    DeviceError,
    IndexRangeError,
    InvalidArgumentError,
    IsotileError,
    LibraryError,
    ModelFormatError,
    ModelNotFoundError,
    NetworkError,
    NumericError,
    OutOfMemoryError,
    StorageError,
    UnsupportedError,
)
from ._llm import LLM
from ._outputs import CompletionOutput, Delta, Logprob, RequestOutput
from ._sampling import SamplingParams
from ._structured import StructuredOutputsParams

__all__ = [
    "LLM",
    "ArgumentTypeError",
    "ChatTemplateError",
    "ClosedError",
    "CompletionOutput",
    "ContextLengthError",
    "DeviceError",
    "Delta",
    "IndexRangeError",
    "InvalidArgumentError",
    "IsotileError",
    "LibraryError",
    "Logprob",
    "ModelFormatError",
    "ModelNotFoundError",
    "NetworkError",
    "NumericError",
    "OutOfMemoryError",
    "RequestOutput",
    "SamplingParams",
    "StorageError",
    "StructuredOutputsParams",
    "UnsupportedError",
]

# Tracebacks and pickles then name the classes as users import them.
for _name in __all__:
    globals()[_name].__module__ = __name__

if TYPE_CHECKING:
    from . import ops as ops

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "ops":
            from importlib import import_module

            return import_module(".ops", __name__)
        if name != "__version__":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._abi import functions

        return functions().version().decode()
