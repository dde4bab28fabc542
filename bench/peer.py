"""Times llama.cpp on a GGUF file, as `isotile bench` times isotile.

The peer is llama-cpp-python as pip compiles it for this processor.
"""

import ctypes
import functools
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BATCH_ROWS = 512


@dataclass(frozen=True)
class Workload:
    """The flags of `isotile bench`. It either prefills or decodes."""

    prefill: int = 0
    decode: int = 0
    depth: int = 0
    streams: int = 1


def ignore_log(level: int, text: bytes, user: object) -> None:
    pass


@functools.cache
def load_llama_cpp() -> Any:
    import llama_cpp

    llama: Any = llama_cpp
    llama.quiet_logger = llama.llama_log_callback(ignore_log)  # must outlive this call
    llama.llama_log_set(llama.quiet_logger, ctypes.c_void_p())
    llama.llama_backend_init()
    features = llama.llama_print_system_info().decode()
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and " avx2" in cpuinfo.read_text() and "AVX2 = 1" not in features:
        sys.exit(f"this llama.cpp lacks the processor's vector kernels: {features}")
    return llama


class Context:
    """A llama.cpp context whose streams all advance together."""

    def __init__(self, model: Any, work: Workload, threads: int, flash_attention: bool) -> None:
        self.llama, self.work = load_llama_cpp(), work
        self.streams = range(work.streams)
        options = self.llama.llama_context_default_params()
        options.n_seq_max = work.streams
        options.n_ctx = work.streams * (work.depth + work.prefill + work.decode + 256)
        options.n_batch = options.n_ubatch = BATCH_ROWS
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(flash_attention)
        self.handle = self.llama.llama_init_from_model(model, options)
        self.batch = self.llama.llama_batch_init(BATCH_ROWS, 0, 1)
        self.compute(range(work.depth))
        self.time_round()  # warms up

    def compute(self, positions: range) -> None:
        """Runs these positions of every stream, with logits for the last."""
        rows = [(stream, position) for stream in self.streams for position in positions]
        batch = self.batch
        while rows:
            batch.n_tokens = min(len(rows), BATCH_ROWS)
            for i, (stream, position) in enumerate(rows[:BATCH_ROWS]):
                batch.token[i] = 1 + (7919 * position + stream) % 1000
                batch.pos[i], batch.logits[i] = position, position == positions[-1]
                batch.n_seq_id[i], batch.seq_id[i][0] = 1, stream
            if self.llama.llama_decode(self.handle, batch) != 0:
                sys.exit("llama.cpp failed to decode")
            rows = rows[BATCH_ROWS:]
        self.llama.llama_synchronize(self.handle)

    def truncate(self, length: int) -> None:
        """A recurrent model cannot go back, and computes what is to stay again."""
        memory = self.llama.llama_get_memory(self.handle)
        remove = self.llama.llama_memory_seq_rm
        if not all(remove(memory, stream, length, -1) for stream in self.streams):
            self.llama.llama_memory_clear(memory, True)
            self.compute(range(length))

    def time_round(self) -> float:
        """Tokens a second."""
        depth, n_tokens = self.work.depth, self.work.prefill + self.work.decode
        step = self.work.prefill or 1
        self.truncate(depth)
        start = time.perf_counter()
        for position in range(depth, depth + n_tokens, step):
            self.compute(range(position, position + step))
        return self.work.streams * n_tokens / (time.perf_counter() - start)

    def close(self) -> None:
        self.llama.llama_batch_free(self.batch)
        self.llama.llama_free(self.handle)


@contextmanager
def open_contexts(file: Path, work: Workload, threads: int) -> Iterator[list[Context]]:
    """Without and with flash attention."""
    llama = load_llama_cpp()
    model = llama.llama_model_load_from_file(bytes(file), llama.llama_model_default_params())
    if not model:
        sys.exit(f"llama.cpp cannot load {file}")
    contexts = [Context(model, work, threads, flash) for flash in (False, True)]
    yield contexts
    for context in contexts:
        context.close()
    llama.llama_model_free(model)
