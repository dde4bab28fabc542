#include "jinja/run.h"

#include <stdarg.h>
#include <stdio.h>

void jinja_stop(struct run *run, isotile_status status) {
    run->status = status;
    longjmp(run->escape, 1);
}

void jinja_fail(struct run *run, const char *format, ...) {
    char cause[sizeof run->err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    jinja_stop(run, error_set(run->err, ISOTILE_ERR_TEMPLATE, "line %d: %s", run->line, cause));
}

void *jinja_syntax_alloc(struct run *run, size_t n_bytes) {
    if (run->syntax.total_bytes > run->max_heap_bytes / 2)
        jinja_fail(run, "the template is too long");
    void *memory = arena_alloc(&run->syntax, n_bytes);
    if (!memory)
        jinja_stop(run, error_no_memory(run->err));
    return memory;
}
