#include "base/trace.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json_out.h"
#include "base/system.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEVICE_TRACK_ID = 1,
    N_REMEMBERED_TRACKS = 1024
};

struct trace {
    FILE *stream;
    double start;
    _Atomic int failure;                    /* the first errno */
    _Atomic int named[N_REMEMBERED_TRACKS]; /* forgetting a track only repeats its name */
    char path[];
};

isotile_status trace_open(const char *path, struct trace **out, isotile_error *err) {
    size_t n_bytes = strlen(path) + 1;
    struct trace *trace = calloc(1, sizeof *trace + n_bytes);
    if (!trace)
        return error_no_memory(err);
    memcpy(trace->path, path, n_bytes);
    trace->start = clock_seconds();
    trace->stream = fopen(path, "we");
    if (!trace->stream) {
        isotile_status status = file_error(err, "write the trace", path, errno);
        free(trace);
        return status;
    }
    fputs("[{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{\"name\":\"isotile\"}}",
          trace->stream);
    *out = trace;
    return ISOTILE_OK;
}

static void note_failure(struct trace *trace, int errno_value) {
    atomic_compare_exchange_strong(&trace->failure, &(int){0}, errno_value);
}

isotile_status trace_flush(struct trace *trace, isotile_error *err) {
    if (trace && fflush(trace->stream) != 0)
        note_failure(trace, errno);
    if (trace && trace->failure)
        return file_error(err, "write the trace", trace->path, trace->failure);
    return ISOTILE_OK;
}

void trace_close(struct trace *trace) {
    if (!trace)
        return;
    fputs("]\n", trace->stream);
    fclose(trace->stream);
    free(trace);
}

static void begin_event(struct buf *out, const char *phase, int track_id, const char *name) {
    buf_printf(out, ",\n{\"ph\":\"%s\",\"pid\":1,\"tid\":%d", phase, track_id);
    json_out_string(out, "name", name);
}

void trace_add(struct trace *trace, enum trace_track track, const char *name, double start,
               double end, const char *details) {
    if (!trace)
        return;
    struct buf out = {0};
    int id = track == TRACK_DEVICE ? DEVICE_TRACK_ID : DEVICE_TRACK_ID + system_thread_id();
    if (atomic_exchange(&trace->named[id % N_REMEMBERED_TRACKS], id) != id) {
        char track_name[16] = "device";
        if (track == TRACK_THREAD)
            pthread_getname_np(pthread_self(), track_name, sizeof track_name);
        begin_event(&out, "M", id, "thread_name");
        json_out_begin(&out, "args", '{');
        json_out_string(&out, "name", track_name);
        buf_puts(&out, "}}");
    }
    begin_event(&out, "X", id, name);
    json_out_integer(&out, "ts", (int64_t)(1e6 * (start - trace->start)));
    json_out_integer(&out, "dur", (int64_t)(1e6 * (end - start)));
    buf_printf(&out, ",\"args\":{%s}}", details ? details : "");
    if (out.failed || fwrite(out.data, out.size, 1, trace->stream) != 1)
        note_failure(trace, out.failed ? ENOMEM : errno);
    buf_free(&out);
}
