/* Streams, events, stamps and the allocator, as runtime/device.h promises them. */
#include "base/clock.h"
#include "cuda/check/check.h"

#include <stdio.h>

enum {
    N_HOPS = 100
};

/* Two streams take turns, each copying what the other has just written. */
static void relay(struct rig *rig, struct stream *other, struct event *event, uint64_t *cells) {
    isotile_error err;
    const struct device_calls *calls = rig->device->calls;
    uint64_t sent = 42, received = 0;
    double times[2], start = clock_seconds();
    require_ok(calls->stamp(rig->stream, &times[0], &err));
    require_ok(stream_copy(rig->stream, cells, &sent, sizeof sent, COPY_TO_DEVICE, &err));
    for (size_t i = 0; i < N_HOPS; i++) {
        struct stream *stream = i % 2 ? other : rig->stream;
        require_ok(calls->stream_wait(stream, event, &err));
        require_ok(
            stream_copy(stream, cells + i + 1, cells + i, sizeof sent, COPY_ON_DEVICE, &err));
        require_ok(calls->event_record(event, stream, &err));
    }
    require_ok(calls->stream_wait(rig->stream, event, &err));
    require_ok(
        stream_copy(rig->stream, &received, cells + N_HOPS, sizeof sent, COPY_TO_HOST, &err));
    require_ok(calls->stamp(rig->stream, &times[1], &err));
    require_ok(calls->event_record(event, rig->stream, &err));
    require_ok(calls->event_synchronize(event, &err));
    require(received == sent && calls->event_is_done(event));
    require(start <= times[0] && times[0] <= times[1] && times[1] <= clock_seconds());
}

void check_streams(struct device *gpu) {
    isotile_error err;
    struct rig rig = rig_on(gpu, 0);
    struct stream *other;
    struct event *event;
    struct block *block;
    require_ok(gpu->calls->stream_create(gpu, &other, &err));
    require_ok(gpu->calls->event_create(gpu, &event, &err));
    require(gpu->calls->event_is_done(event));
    require_error(allocator_acquire(rig.allocator, rig.stream, (size_t)1 << 50, &block, &err),
                  ISOTILE_ERR_MEMORY, "out of memory");
    require_ok(allocator_acquire(rig.allocator, rig.stream, (N_HOPS + 1) * sizeof(uint64_t), &block,
                                 &err));
    relay(&rig, other, event, block_data(block));
    require_ok(block_record_use(block, other, &err));
    block_release(block);
    allocator_trim(rig.allocator);
    require(allocator_stats(rig.allocator).reserved_bytes == 0);
    gpu->calls->event_destroy(event);
    gpu->calls->stream_destroy(other);
    rig_close(&rig);
    puts("ok  events order two streams, and the device outlives a refused allocation");
}
