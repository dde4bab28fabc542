/* eager: Ascend devices for a framework that issues one operator at a time. The PyTorch device is
 * its only client. This is no public interface: the client checks eager_build_id.
 *
 * All work of a device passes through its task queue, in the order of the calls. If the queue runs
 * in the background, a launch that fails is reported by a later call on that device, with the name
 * that the launch was given. Devices and streams last as long as the process. Any thread may call
 * any function, but an event, a graph or a trace belongs to one thread at a time. */
#pragma once

#include "isotile.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    EAGER_MAX_DEVICES = 64,
    EAGER_STREAMS = 48, /* of a device; stream 0 is its default */
    EAGER_MAX_RANK = 8
};

struct eager_stream;
struct eager_event;
struct eager_memory;
struct eager_graph;
struct eager_program;

/* The SHA-256 of this file. */
ISOTILE_API const char *eager_build_id(void);

/* ---- Devices ---- */

enum eager_flags {
    EAGER_INLINE = 1, /* each caller runs its own launch, and so gets its error */
    EAGER_CHECKED = 2 /* the allocator avoids queries, whose answers could hide a race */
};

/* Comes first. Loads ACL, and touches no device. */
ISOTILE_API isotile_status eager_start(unsigned flags, isotile_error *err);
ISOTILE_API int eager_device_count(void);
ISOTILE_API bool eager_device_is_open(int device);
ISOTILE_API const char *eager_chip_name(void);
ISOTILE_API bool eager_is_forked(void);
ISOTILE_API isotile_status eager_device_synchronize(int device, isotile_error *err);

enum eager_count {
    EAGER_ALLOCATED_BYTES,
    EAGER_RESERVED_BYTES,
    EAGER_ALLOCATIONS,
    EAGER_SEGMENTS, /* each is an aclrtMalloc */
    EAGER_FAILED_ALLOCATIONS,
    EAGER_LAUNCHES, /* operators, kernels and replays */
    EAGER_REPLAYS,
    EAGER_N_COUNTS
};

struct eager_tally {
    int64_t current, peak, added, removed;
};

ISOTILE_API struct eager_tally eager_count(int device, enum eager_count which);
ISOTILE_API void eager_reset_peaks(int device);
ISOTILE_API void eager_reset_totals(int device);

/* ---- Streams and events ---- */

/* Opens the device and makes the stream on first use. */
ISOTILE_API isotile_status eager_stream(int device, int64_t id, struct eager_stream **stream,
                                        isotile_error *err);
ISOTILE_API isotile_status eager_stream_synchronize(struct eager_stream *stream,
                                                    isotile_error *err);
ISOTILE_API isotile_status eager_stream_query(struct eager_stream *stream, bool *is_idle,
                                              isotile_error *err);
ISOTILE_API bool eager_stream_is_capturing(const struct eager_stream *stream);

/* The aclrtStream, after all that was queued has been given to it. */
ISOTILE_API isotile_status eager_stream_handle(struct eager_stream *stream, void **handle,
                                               isotile_error *err);

/* Fails, naming `what`, if the host must not wait for the stream: in a capture or a trace. */
ISOTILE_API isotile_status eager_check_may_wait(const struct eager_stream *stream, const char *what,
                                                isotile_error *err);

/* Makes `*event` if it is NULL. It then stays with that stream's device. */
ISOTILE_API isotile_status eager_event_record(struct eager_event **event,
                                              struct eager_stream *stream, bool is_timed,
                                              isotile_error *err);
ISOTILE_API isotile_status eager_stream_wait(struct eager_stream *stream, struct eager_event *event,
                                             isotile_error *err);
ISOTILE_API isotile_status eager_event_query(struct eager_event *event, bool *is_done,
                                             isotile_error *err);
ISOTILE_API isotile_status eager_event_synchronize(struct eager_event *event, isotile_error *err);
ISOTILE_API isotile_status eager_event_elapsed(struct eager_event *start, struct eager_event *end,
                                               float *milliseconds, isotile_error *err);
ISOTILE_API void eager_event_destroy(struct eager_event *event);

/* ---- Memory. runtime/allocator.h has the rules of its reuse. ---- */

ISOTILE_API isotile_status eager_allocate(struct eager_stream *stream, size_t n_bytes,
                                          struct eager_memory **memory, isotile_error *err);
ISOTILE_API isotile_status eager_allocate_pinned(int device, size_t n_bytes,
                                                 struct eager_memory **memory, isotile_error *err);
ISOTILE_API void *eager_memory_data(const struct eager_memory *memory);
ISOTILE_API bool eager_is_pinned(const void *address);

/* The memory is not reused before the work that this stream has at its release is done. */
ISOTILE_API isotile_status eager_record_stream(struct eager_memory *memory,
                                               struct eager_stream *stream, isotile_error *err);
ISOTILE_API void eager_release(struct eager_memory *memory);
ISOTILE_API void eager_empty_cache(void);

ISOTILE_API isotile_status eager_memory_info(int device, size_t *free_bytes, size_t *total_bytes,
                                             isotile_error *err);
ISOTILE_API isotile_status eager_limit_memory(int device, size_t n_bytes, isotile_error *err);

struct eager_copy {
    void *device_data, *host_data;
    size_t n_bytes;
    bool is_upload;
    /* Otherwise the call waits only for a download to memory that is not pinned. */
    bool is_blocking;
    struct eager_memory *pinned; /* that holds `host_data`, or NULL */
};

ISOTILE_API isotile_status eager_copy(struct eager_stream *stream, const struct eager_copy *copy,
                                      isotile_error *err);

/* ---- Operators ---- */

enum eager_kind {
    EAGER_ABSENT,
    EAGER_TENSOR,
    EAGER_LIST,   /* of the `integer` operands that follow it */
    EAGER_SCALAR, /* a DOUBLE, an INT64 or a BOOL */
    EAGER_ARRAY,  /* of the values in `shape` */
    EAGER_NUMBER
};

/* Fields that are not used are zero, as is the stride of an axis of length 1. */
struct eager_operand {
    uint16_t kind, type, rank, is_written; /* the type is an aclDataType */
    union {
        uint64_t address; /* of the first element */
        int64_t integer;
        double real;
    };
    int64_t shape[EAGER_MAX_RANK], strides[EAGER_MAX_RANK];
};

/* The number of an operator of eager/operators.h, such as "Add"; -1 if this CANN lacks it. */
ISOTILE_API int eager_find_operator(const char *name);

/* `name` is for messages, and must last. */
ISOTILE_API isotile_status eager_launch(struct eager_stream *stream, const char *name, int which,
                                        const struct eager_operand *operands, size_t n_operands,
                                        isotile_error *err);

/* ---- Pipe programs ---- */

struct eager_kernel;

/* A kernel stays loaded. */
ISOTILE_API isotile_status eager_kernel_load(struct eager_stream *stream, const char *name,
                                             const void *binary, size_t n_bytes,
                                             struct eager_kernel **kernel, isotile_error *err);

/* Each argument has its bits at the low end. */
ISOTILE_API isotile_status eager_kernel_launch(struct eager_stream *stream,
                                               const struct eager_kernel *kernel, uint32_t n_blocks,
                                               const int32_t grid[3], const uint64_t *arguments,
                                               isotile_error *err);

/* ---- Collectives ---- */

struct eager_ranks;

enum eager_collective_kind {
    EAGER_ALL_REDUCE,
    EAGER_REDUCE,
    EAGER_REDUCE_SCATTER,
    EAGER_ALL_GATHER,
    EAGER_BROADCAST,
    EAGER_ALL_TO_ALL,
    EAGER_SEND,
    EAGER_RECEIVE,
    EAGER_BARRIER
};

/* The fields are HCCL's. `splits` is only for EAGER_ALL_TO_ALL, and has four lists with a number
 * for each rank: the counts and the offsets that are sent, and those that are received. */
struct eager_collective {
    uint32_t kind, type, reduction, peer;
    void *sent, *received;
    uint64_t count;
    const uint64_t *splits;
};

enum {
    EAGER_ROOT_BYTES = 4108
};

/* One rank makes the root, and all join with it. */
ISOTILE_API isotile_status eager_ranks_root(struct eager_stream *stream, void *root,
                                            isotile_error *err);
ISOTILE_API isotile_status eager_ranks_join(struct eager_stream *stream, const void *root,
                                            uint32_t rank, uint32_t n_ranks,
                                            struct eager_ranks **ranks, isotile_error *err);
ISOTILE_API isotile_status eager_ranks_run(struct eager_stream *stream, struct eager_ranks *ranks,
                                           const struct eager_collective *collective,
                                           isotile_error *err);

/* Waits for the stream, which has run all of its collectives. */
ISOTILE_API isotile_status eager_ranks_leave(struct eager_stream *stream, struct eager_ranks *ranks,
                                             isotile_error *err);

/* ---- Captured graphs ---- */

/* Until the end, the stream and those that wait for it take their memory from the pool with this
 * number, which keeps it for as long as one of its graphs lives. */
ISOTILE_API isotile_status eager_capture_begin(struct eager_stream *stream, uint64_t pool,
                                               struct eager_graph **graph, isotile_error *err);
ISOTILE_API isotile_status eager_capture_end(struct eager_graph *graph, isotile_error *err);
ISOTILE_API isotile_status eager_graph_replay(struct eager_graph *graph,
                                              struct eager_stream *stream, isotile_error *err);
ISOTILE_API void eager_graph_destroy(struct eager_graph *graph);

/* ---- Compiled programs ----
 * While a thread traces, its operators are only noted, and its allocations get addresses with no
 * memory behind them. All else that it asks of a stream fails with ISOTILE_ERR_UNSUPPORTED. */

ISOTILE_API isotile_status eager_trace_begin(struct eager_stream *stream, isotile_error *err);
ISOTILE_API bool eager_is_tracing(void);

/* `inputs` and `outputs` are traced allocations, which each run gives memory for. A NULL `program`
 * abandons the trace. */
ISOTILE_API isotile_status eager_trace_end(const uint64_t *inputs, size_t n_inputs,
                                           const uint64_t *outputs, size_t n_outputs,
                                           struct eager_program **program, isotile_error *err);

/* `addresses` has the inputs' and then the outputs'. */
ISOTILE_API isotile_status eager_program_run(struct eager_program *program,
                                             struct eager_stream *stream, const uint64_t *addresses,
                                             isotile_error *err);

/* A line for each operator. The program owns the text. */
ISOTILE_API const char *eager_program_text(struct eager_program *program);
ISOTILE_API void eager_program_destroy(struct eager_program *program);

#ifdef __cplusplus
}
#endif
