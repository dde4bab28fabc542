/* run: the state of one render, its limits, and how it fails.
 *
 * A failure jumps straight back to jinja_render. Nothing leaks, because the run owns all memory:
 * code in this folder allocates through jheap_alloc and jinja_syntax_alloc only, and these return
 * only on success. Any function that takes the run may fail. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "jinja/value.h"

#include <setjmp.h>
#include <time.h>

struct run {
    jmp_buf escape;
    isotile_status status;
    isotile_error *err;
    int line; /* of what is being parsed or evaluated */

    uint64_t n_steps, max_steps;
    int depth;

    struct arena syntax; /* tokens and nodes */
    struct block *newest;
    size_t heap_bytes, max_heap_bytes;

    struct value output; /* the innermost string being written */
    struct value top_scope;
    const struct tm *now;
};

/* Ends the render with an error that is already written. */
_Noreturn void jinja_stop(struct run *run, isotile_status status);

/* Ends the render with a message about the current line. */
_Noreturn void jinja_fail(struct run *run, const char *format, ...) PRINTF_LIKE(2, 3);

/* Zeroed memory that lasts as long as the run. */
void *jinja_syntax_alloc(struct run *run, size_t n_bytes);

/* A step is about as much work as evaluating one node, or copying or searching this many bytes.
 * Every loop whose length a template controls spends steps. */
enum {
    BYTES_PER_STEP = 32
};

static inline void jinja_spend(struct run *run, uint64_t n_steps) {
    run->n_steps += n_steps;
    if (run->n_steps > run->max_steps)
        jinja_fail(run, "the template did not finish within its limit of %llu steps",
                   (unsigned long long)run->max_steps);
}

/* Every recursion passes through this pair, which bounds the C stack. */
enum {
    MAX_DEPTH = 1000
};

static inline void jinja_enter(struct run *run) {
    jinja_spend(run, 1);
    if (++run->depth > MAX_DEPTH)
        jinja_fail(run, "the template or its data nests or recurses too deeply");
}

static inline void jinja_leave(struct run *run) {
    run->depth--;
}
