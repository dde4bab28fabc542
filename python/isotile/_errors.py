"""The exceptions. Each is an IsotileError and also the built-in one that fits its cause."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .triton import Simulation


class IsotileError(Exception):
    """The base of every exception of this package."""


class ArgumentTypeError(IsotileError, TypeError):
    """An argument has the wrong type, or an option does not exist."""


class InvalidArgumentError(IsotileError, ValueError):
    """An argument is out of range or does not suit the model."""


class IndexRangeError(IsotileError, IndexError):
    """An index lies outside its array."""


class ContextLengthError(InvalidArgumentError):
    """A prompt does not fit the context."""


class ChatTemplateError(IsotileError, ValueError):
    """The chat template is missing, is broken, or refused the chat."""


class ModelNotFoundError(IsotileError, FileNotFoundError):
    """There is no such model or file."""


class ModelFormatError(IsotileError, ValueError):
    """A file of the model is damaged."""


class KernelFormatError(IsotileError, ValueError):
    """The text of a kernel is malformed."""


class KernelAssertionError(IsotileError, AssertionError, RuntimeError):
    """An assertion in a kernel does not hold."""


class KernelResourcesError(IsotileError, RuntimeError):
    """A kernel does not fit a chip's buffers."""


class FindingError(IsotileError, RuntimeError):
    """The simulator found a fault in a pipe program. `simulation` has all its findings."""

    simulation: "Simulation | None" = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.args  # a simulation cannot leave its process


class CompilerError(IsotileError, RuntimeError):
    """The system's C compiler is missing, or failed."""


class UnsupportedError(IsotileError, NotImplementedError):
    """A sound model, kernel or request that this version or this machine cannot run."""


class StorageError(IsotileError, OSError):
    """Reading or writing a file failed."""


class NetworkError(IsotileError, ConnectionError):
    """A download failed."""


class OutOfMemoryError(IsotileError, MemoryError):
    """There is not enough memory."""


class NumericError(IsotileError, ArithmeticError):
    """The model produced a NaN or an infinity."""


class DeviceError(IsotileError, RuntimeError):
    """An accelerator or its runtime failed."""


class AbortedError(IsotileError, RuntimeError):
    """A pause or an update of the weights ended the request."""


class ClosedError(IsotileError, RuntimeError):
    """The LLM is closed, or belongs to the process from which this one was forked."""


class LibraryError(IsotileError, OSError):
    """libisotile.so cannot be loaded."""


class SetupError(IsotileError, ImportError):
    """This machine or process cannot have the PyTorch device."""


BY_STATUS: dict[int, type[IsotileError]] = {
    1: InvalidArgumentError,
    2: ModelNotFoundError,
    3: ModelFormatError,
    4: UnsupportedError,
    5: StorageError,
    6: NetworkError,
    7: OutOfMemoryError,
    8: ContextLengthError,
    9: ChatTemplateError,
    10: NumericError,
    12: DeviceError,
    13: ArgumentTypeError,
    14: IndexRangeError,
    15: CompilerError,
    16: KernelAssertionError,
    17: KernelResourcesError,
    18: FindingError,
    19: AbortedError,
}

# The library's advice names the command's flags.
_FLAGS = (
    r"(?<![^ (])--(context|device|draft|draft-tokens|fp8-scales|isa|kv-memory|kv-store"
    r"|kv-store-size|kv-store-timeout|kv-type|lora|max-draft-tokens|max-streams|no-prefix-cache"
    r"|prefill-chunk|threads|weights)(?![\w-])"
)


def from_status(status: int, message: str) -> IsotileError:
    message = re.sub(_FLAGS, lambda flag: f"`{flag[1].replace('-', '_')}`", message)
    message = message.replace("with --template FILE", "as `chat_template`")
    message = message.replace("(run --raw, or /v1/completions)", "to generate()")
    return BY_STATUS.get(status, IsotileError)(message)
