/* Keeps a model open, and for each line of standard input times one round as `isotile bench` does
 * and prints its tokens a second. So it can take short turns with another program.
 * Usage: bench_rounds MODEL THREADS PREFILL DECODE DEPTH STREAMS [ISA] */
#include "isotile.h"

#include <stdio.h>
#include <stdlib.h>

static isotile_status time_rounds(isotile_engine *engine, const isotile_bench_round *work,
                                  isotile_error *err) {
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        isotile_bench_round round = *work;
        isotile_status status = isotile_bench(engine, &round, err);
        if (status != ISOTILE_OK)
            return status;
        double seconds = round.n_prefill ? round.prefill_seconds : round.decode_seconds;
        uint64_t n_tokens = round.n_prefill ? round.n_prefill : round.n_decode;
        printf("%.6g\n", (double)(round.n_streams * n_tokens) / seconds);
        fflush(stdout);
    }
    return ISOTILE_OK;
}

int main(int argc, char **argv) {
    if (argc < 7) {
        fputs("usage: bench_rounds MODEL THREADS PREFILL DECODE DEPTH STREAMS [ISA]\n", stderr);
        return 1;
    }
    isotile_bench_round work = {.size = sizeof work,
                                .n_prefill = strtoul(argv[3], NULL, 10),
                                .n_decode = strtoul(argv[4], NULL, 10),
                                .n_depth = strtoul(argv[5], NULL, 10),
                                .n_streams = strtoul(argv[6], NULL, 10)};
    isotile_engine_options options = {.size = sizeof options,
                                      .n_threads = strtoul(argv[2], NULL, 10),
                                      .max_streams = work.n_streams,
                                      .isa = argv[7],
                                      .draft = "none"};
    isotile_engine *engine = NULL;
    isotile_error err = {0};
    isotile_status status = isotile_engine_open(argv[1], &options, &engine, &err);
    if (status == ISOTILE_OK)
        status = time_rounds(engine, &work, &err);
    if (status != ISOTILE_OK)
        fprintf(stderr, "%s\n", err.message);
    isotile_engine_close(engine);
    return status != ISOTILE_OK;
}
