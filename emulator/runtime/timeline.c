#include "timeline.h"

#include "base/clock.h"
#include "base/trace.h"
#include "settings.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static struct trace *trace;
static pthread_rwlock_t closing = PTHREAD_RWLOCK_INITIALIZER; /* streams may run during exit */
static atomic_bool is_open;

static void open_trace(void) {
    const char *path = settings_get()->trace_path;
    isotile_error err;
    if (path && trace_open(path, &trace, &err) != ISOTILE_OK)
        fprintf(stderr, "isotile-npu: %s\n", err.message);
    is_open = trace != NULL;
}

double timeline_begin(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_trace);
    return is_open ? clock_seconds() : 0;
}

void timeline_end(double start, const char *name) {
    if (start == 0)
        return;
    pthread_rwlock_rdlock(&closing);
    trace_add(trace, TRACK_THREAD, name, start, clock_seconds(), NULL);
    pthread_rwlock_unlock(&closing);
}

void timeline_flush(void) {
    if (!is_open)
        return;
    isotile_error err;
    pthread_rwlock_rdlock(&closing);
    if (trace_flush(trace, &err) != ISOTILE_OK)
        fprintf(stderr, "isotile-npu: %s\n", err.message);
    pthread_rwlock_unlock(&closing);
}

__attribute__((destructor)) static void close_trace(void) {
    if (!is_open || settings_get()->process != getpid())
        return;
    timeline_flush();
    pthread_rwlock_wrlock(&closing);
    trace_close(trace);
    trace = NULL;
    pthread_rwlock_unlock(&closing);
}
