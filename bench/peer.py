"""Times llama.cpp on a GGUF file, with the flags and the JSON keys of `isotile bench`.

The peer is llama-cpp-python as pip compiles it for this processor. It runs with and without
flash attention and is credited with its better figure for each phase.
"""

import argparse
import ctypes
import functools
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

BATCH_ROWS = 512
KEYS = ("prefill_tokens_per_second", "decode_tokens_per_second")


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

    def __init__(self, model: Any, args: argparse.Namespace, flash_attention: bool) -> None:
        self.llama = load_llama_cpp()
        self.streams = range(args.streams)
        options = self.llama.llama_context_default_params()
        options.n_seq_max = args.streams
        options.n_ctx = args.streams * (args.depth + args.prefill + args.decode + 256)
        options.n_batch = options.n_ubatch = BATCH_ROWS
        options.n_threads = options.n_threads_batch = args.threads
        options.flash_attn_type = int(flash_attention)
        self.handle = self.llama.llama_init_from_model(model, options)
        self.batch = self.llama.llama_batch_init(BATCH_ROWS, 0, 1)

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

    def close(self) -> None:
        self.llama.llama_batch_free(self.batch)
        self.llama.llama_free(self.handle)


def time_round(context: Context, args: argparse.Namespace) -> tuple[float, float]:
    context.truncate(args.depth)
    prompt_end = args.depth + args.prefill
    start = time.perf_counter()
    context.compute(range(args.depth, prompt_end))
    middle = time.perf_counter()
    for position in range(prompt_end, prompt_end + args.decode):
        context.compute(range(position, position + 1))
    end = time.perf_counter()
    return (
        args.streams * args.prefill / (middle - start),
        args.streams * args.decode / (end - middle),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--prefill", type=int, default=512)
    parser.add_argument("--decode", type=int, default=64)
    parser.add_argument("--depth", type=int, default=0)
    parser.add_argument("--streams", type=int, default=1)
    parser.add_argument("--repeat", type=int, default=3)
    args = parser.parse_args()

    llama = load_llama_cpp()
    model = llama.llama_model_load_from_file(bytes(args.model), llama.llama_model_default_params())
    if not model:
        sys.exit(f"llama.cpp cannot load {args.model}")
    best = dict.fromkeys(KEYS, 0.0)
    for flash_attention in (False, True):
        context = Context(model, args, flash_attention)
        context.compute(range(args.depth))
        time_round(context, args)  # warms up
        rounds = [time_round(context, args) for _ in range(args.repeat)]
        context.close()
        for phase, key in enumerate(KEYS):
            best[key] = max(best[key], statistics.median(speeds[phase] for speeds in rounds))
    print(json.dumps({**best, "version": llama.__version__}))


if __name__ == "__main__":
    main()
