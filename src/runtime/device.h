/* device: what the layers above see of a back end.
 *
 * The model is that of CUDA and ACL. The host queues work on streams; a stream runs its work in
 * order; events order one stream after another. Queueing copies the descriptors but not the memory
 * that they name, which must stay valid until the work is done. Queued work is sure to start only
 * once its stream is flushed, records an event or is waited for.
 *
 * Any thread may call a device. A stream or an event belongs to one thread at a time. Destroy them
 * and release all memory before the device. */
#pragma once

#include "base/error.h"
#include "ops/op.h"

struct collectives;

/* A back end's own structs begin with these. */
struct device {
    const struct device_calls *calls;
    const char *isa;
    size_t n_threads;

    /* The rest is zero for the CPU. */
    struct device *host;      /* the CPU, for the operators that this one lacks */
    const char *kind;         /* names the devices that give the same bits as this one */
    const char *missing;      /* the functions that its library lacks, for messages; may be empty */
    const char *nvml_address; /* on the PCI bus, if it is NVIDIA's */
    size_t row_tile; /* it computes on whole tiles of rows, so results have room for those */
    size_t collective_bytes; /* what its library for collectives takes of its memory */
    uint32_t portable_types; /* a bit for each type of weights with which it has the CPU's bits */
    bool has_vendor_cache;   /* its attention wants the layout of engine/kv_layout.h for vendors */
};

struct stream {
    struct device *device;
};

struct event {
    struct device *device;
};

/* Weights are written in runs of rows that start at a multiple of this. */
enum {
    WEIGHT_ROW_GROUP = 64
};

enum copy_direction {
    COPY_TO_DEVICE,
    COPY_TO_HOST,
    COPY_ON_DEVICE
};

/* The most that a step can have. */
struct step_limits {
    size_t n_rows, n_streams, n_logit_rows;
    size_t row_width, n_vocab, context;
    size_t n_experts, n_chosen, pair_width;
};

struct device_calls {
    void (*destroy)(struct device *device);

    /* Raw memory, for the caching allocator. It is zeroed, and aligned for any tensor. */
    uint64_t (*available_memory)(struct device *device);
    void *(*memory_create)(struct device *device, size_t n_bytes);
    void (*memory_destroy)(struct device *device, void *memory, size_t n_bytes);

    /* Weight matrices in the device's own layout. `rows` is host memory in the layout of a model
     * file. Writing is synchronous, and several threads may write different runs. */
    size_t (*weight_bytes)(struct device *device, const struct tensor *weight);
    isotile_status (*weight_write)(struct device *device, const struct tensor *weight,
                                   size_t first_row, size_t n_rows, const void *rows,
                                   isotile_error *err);

    /* An operator call has two phases. The workspace that serves an operator also serves it with
     * fewer rows. */
    size_t (*workspace_bytes)(struct device *device, const struct op *op);
    isotile_status (*launch)(struct stream *stream, const struct op *op, void *workspace,
                             isotile_error *err);
    /* A device with a `host` has these three. It gets a graph's control values in host memory, and
     * reads them before it returns. ROUTE_LOADS stays there too, and is up to date once the stream
     * or a later event is waited for. A run that it has seen before it can replay. Its own bytes
     * are what it needs for a step beyond the values of the graph, at most. */
    size_t (*own_bytes)(struct device *device, const struct step_limits *limits);
    bool (*can_run)(struct device *device, const struct op *op);
    isotile_status (*launch_all)(struct stream *stream, const struct op *ops, size_t n_ops,
                                 void *workspace, isotile_error *err);

    /* Collectives on this device's memory among the ranks of `job`, which all call this, and which
     * it borrows. NULL for a device whose memory is the host's. */
    isotile_status (*collectives_open)(struct device *device, struct collectives *job,
                                       struct collectives **collectives, isotile_error *err);

    /* Host memory that is copied to has its content once the stream or a later event is waited for.
     */
    isotile_status (*copy)(struct stream *stream, void *to, const void *from, size_t n_bytes,
                           enum copy_direction direction, isotile_error *err);

    /* Writes the host's clock_seconds to `when`, in host memory, once the stream gets there. */
    isotile_status (*stamp)(struct stream *stream, double *when, isotile_error *err);

    isotile_status (*stream_create)(struct device *device, struct stream **stream,
                                    isotile_error *err);
    void (*stream_destroy)(struct stream *stream); /* waits for its work */
    void (*stream_flush)(struct stream *stream);
    isotile_status (*stream_synchronize)(struct stream *stream, isotile_error *err);

    /* An event stands for the work that its stream held when it was last recorded. One that was
     * never recorded is done. */
    isotile_status (*event_create)(struct device *device, struct event **event, isotile_error *err);
    void (*event_destroy)(struct event *event);
    isotile_status (*event_record)(struct event *event, struct stream *stream, isotile_error *err);
    isotile_status (*stream_wait)(struct stream *stream, struct event *event, isotile_error *err);
    bool (*event_is_done)(struct event *event);
    isotile_status (*event_synchronize)(struct event *event, isotile_error *err);
};

/* It goes by types and sizes other than the rows. */
static inline bool device_can_run(struct device *device, const struct op *op) {
    return !device->calls->can_run || device->calls->can_run(device, op);
}

static inline size_t device_padded_rows(const struct device *device, size_t n_rows) {
    return round_up(n_rows, max_size(1, device->row_tile));
}

static inline isotile_status stream_copy(struct stream *stream, void *to, const void *from,
                                         size_t n_bytes, enum copy_direction direction,
                                         isotile_error *err) {
    return stream->device->calls->copy(stream, to, from, n_bytes, direction, err);
}

static inline isotile_status stream_synchronize(struct stream *stream, isotile_error *err) {
    return stream->device->calls->stream_synchronize(stream, err);
}
