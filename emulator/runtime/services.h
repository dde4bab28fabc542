/* services: what libascendcl, which holds all the emulator's state, does for its other libraries.
 * This is no part of Ascend's interface, and no client may use it. Any thread may call it. */
#pragma once

#include "acl/acl_base.h"
#include "base/pool.h"

#define NPU_SERVICE __attribute__((visibility("default")))

enum {
    NPU_MAX_RANK = 8
};

/* From the environment, read once. */
struct npu_settings {
    size_t n_devices; /* ISOTILE_NPU_COUNT */
    enum {
        NPU_CHECK_OFF, /* only what keeps the emulator itself safe */
        NPU_CHECK_ON,
        NPU_CHECK_STRICT
    } check;                /* ISOTILE_NPU_CHECK: off, on, strict */
    bool sums_by_shape;     /* ISOTILE_NPU_SUM_ORDER: ascending, shape */
    double timeout_seconds; /* ISOTILE_NPU_TIMEOUT: how long a rank waits for the others */
};

NPU_SERVICE const struct npu_settings *npu_settings(void);

/* The threads that operators compute on. ISOTILE_NPU_THREADS sets their number. */
NPU_SERVICE struct pool *npu_pool(void);

/* Reports a child that was forked after the runtime had started threads, which it lacks. */
NPU_SERVICE aclError npu_check_process(const char *call);

/* ---- Findings ---- */

/* Reports a broken rule, such as "index-range", and returns `code`. Within work's `run`, the
 * finding belongs to the stream, and reaches the thread that next waits for that. */
NPU_SERVICE aclError npu_error(aclError code, const char *rule, const char *call,
                               const char *format, ...) PRINTF_LIKE(4, 5);

/* Reports once for each rule and call, and returns ACL_SUCCESS;
 * but in strict mode it is an error. */
NPU_SERVICE aclError npu_warning(aclError code, const char *rule, const char *call,
                                 const char *format, ...) PRINTF_LIKE(4, 5);

/* ---- Work on a stream ---- */

/* The bytes that work touches. Where those depend on data, as in a gather, it is all that it might.
 * The offset and the strides count elements, and are not negative. */
struct npu_access {
    const char *name;    /* of the argument; static */
    const void *address; /* the client's, in device memory */
    uint32_t element_bits, rank;
    int64_t offset, shape[NPU_MAX_RANK], strides[NPU_MAX_RANK];
    bool is_written;
    bool is_labelled_nz; /* must agree with the range's tag; written, it sets that tag */
};

struct npu_work {
    const char *call; /* static; strict mode never delays one that starts with "Hccl" */
    const struct npu_access *accesses;
    size_t n_accesses;
    const void *workspace;
    uint64_t workspace_bytes, n_needed_bytes; /* given, and asked for */

    /* Runs on the stream's own thread, once or, from a captured graph, any number of times. All
     * accesses are then known to lie in live memory. It may block. */
    aclError (*run)(void *payload);
    void (*release)(void *payload); /* called once, also if the work is refused */
    void *payload;
};

/* Checks the work and queues it, or records it if the stream is being captured. Copies the
 * accesses. */
NPU_SERVICE aclError npu_enqueue(aclrtStream stream, const struct npu_work *work);

/* Where `run` finds the memory behind a client's address. It only adds a constant. */
NPU_SERVICE void *npu_host_address(const void *address);

/* Reports a pointer that the host cannot read, such as one to device memory. */
NPU_SERVICE aclError npu_check_readable(const void *address, size_t n_bytes, const char *name,
                                        const char *call);

/* Reports a device address, or one in the first page, where a host pointer is due, and returns
 * `code`. NULL passes. It takes no lock and makes no system call, so it misses other
 * wild pointers. */
NPU_SERVICE aclError npu_check_host(aclError code, const void *address, const char *name,
                                    const char *call);
