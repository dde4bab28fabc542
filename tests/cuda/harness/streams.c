/* Streams and events. A stream runs as late as it may, and only as far as is waited for. */
#include "base/clock.h"
#include "cuda/harness/harness.h"

#include <stdalign.h>
#include <stdlib.h>
#include <unistd.h>

struct work {
    struct work *next;
    work_fn *run;
    alignas(16) char argument[];
};

struct CUstream_st {
    struct work *first, **last;
};

/* One recording of an event. The event, the stream and all who wait for it share it. */
struct mark {
    size_t n_users;
    CUstream stream; /* NULL once it is done */
    double seconds;
    bool was_queried;
};

struct CUevent_st {
    struct mark *mark;
    bool has_timing;
};

static void *allocate(size_t n_bytes) {
    void *memory = calloc(1, n_bytes);
    RULE(memory, "there is no memory");
    return memory;
}

static void push(CUstream stream, work_fn *run, const void *argument, size_t n_bytes) {
    RULE(stream, "the default stream would wait for the application's");
    struct work *work = *stream->last = allocate(sizeof *work + n_bytes);
    work->run = run;
    memcpy(work->argument, argument, n_bytes);
    stream->last = &work->next;
}

CUresult stream_push(CUstream stream, work_fn *run, const void *argument, size_t n_bytes) {
    if (!harness_fault)
        push(stream, run, argument, n_bytes);
    return harness_fault;
}

/* Runs up to a mark, or without one to the end. Returns false if the work waits for
 * another rank. */
static bool advance(CUstream stream, const struct mark *until) {
    for (struct work *work; (work = stream->first) && (!until || until->stream);) {
        if (!work->run(work->argument))
            return false;
        if (!(stream->first = work->next))
            stream->last = &stream->first;
        free(work);
    }
    return true;
}

static bool try_to_finish(CUstream stream, const struct mark *until) {
    if (!stream || !stream->first)
        return true;
    expose_device_memory(true);
    bool is_done = advance(stream, until);
    expose_device_memory(false);
    return is_done;
}

static CUresult finish(CUstream stream, const struct mark *until) {
    while (!try_to_finish(stream, until))
        usleep(50);
    return harness_fault;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    ENTER;
    RULE(Flags == CU_STREAM_NON_BLOCKING,
         "a blocking stream would wait for the application's default stream");
    CUstream stream = *phStream = allocate(sizeof *stream);
    stream->last = &stream->first;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
    ENTER;
    finish(hStream, NULL);
    free(hStream);
    return harness_fault;
}

CUresult cuStreamQuery(CUstream hStream) {
    ENTER;
    return try_to_finish(hStream, NULL) ? harness_fault : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream hStream) {
    ENTER;
    return finish(hStream, NULL);
}

/* ---- Events ---- */

static void drop(struct mark *mark) {
    if (mark && --mark->n_users == 0)
        free(mark);
}

static bool reach_mark(void *argument) {
    struct mark *mark = *(struct mark **)argument;
    mark->stream = NULL;
    mark->seconds = clock_seconds();
    drop(mark);
    return true;
}

static bool await_mark(void *argument) {
    struct mark *mark = *(struct mark **)argument;
    if (mark->stream && !advance(mark->stream, mark))
        return false;
    drop(mark);
    return true;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    ENTER;
    *phEvent = allocate(sizeof **phEvent);
    (*phEvent)->has_timing = !(Flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
    ENTER;
    drop(hEvent->mark);
    free(hEvent);
    return harness_fault;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    ENTER;
    drop(hEvent->mark);
    *(hEvent->mark = allocate(sizeof *hEvent->mark)) = (struct mark){2, hStream};
    push(hStream, reach_mark, &hEvent->mark, sizeof hEvent->mark);
    return harness_fault;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags UNUSED) {
    ENTER;
    if (hEvent->mark) {
        hEvent->mark->n_users++;
        push(hStream, await_mark, &hEvent->mark, sizeof hEvent->mark);
    }
    return harness_fault;
}

/* Only a second query moves the stream, so that both answers occur. */
CUresult cuEventQuery(CUevent hEvent) {
    ENTER;
    struct mark *mark = hEvent->mark;
    if (!mark || !mark->stream || (mark->was_queried && try_to_finish(mark->stream, mark)))
        return harness_fault;
    mark->was_queried = true;
    return CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent hEvent) {
    ENTER;
    return finish(hEvent->mark ? hEvent->mark->stream : NULL, hEvent->mark);
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
    ENTER;
    RULE(hStart->has_timing && hEnd->has_timing && hStart->mark && hEnd->mark &&
             !hStart->mark->stream && !hEnd->mark->stream,
         "only events with timing that are done have a time");
    *pMilliseconds = (float)(1000 * (hEnd->mark->seconds - hStart->mark->seconds));
    return harness_fault;
}
