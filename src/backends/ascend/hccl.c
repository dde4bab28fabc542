#include "backends/ascend/hccl.h"

#include "backends/ascend/npu.h"
#include "hccl/hccl.h"
#include "runtime/backoff.h"

#include <inttypes.h>
#include <stdlib.h>

#define HCCL_FUNCTIONS(X)                                                                          \
    X(HcclGetRootInfo) X(HcclCommInitRootInfo) X(HcclCommDestroy) X(HcclAlltoAllV)

struct hccl {
    struct collectives base;
    struct collectives *job;
    struct npu *npu;
#define X(name) __typeof__(name) *(name);
    HCCL_FUNCTIONS(X)
#undef X
    HcclComm comm;
    struct stream *stream;
    struct event *ready; /* the caller's work before a transfer */
    void *no_buffer;     /* on the device, for a side of a transfer that has none */

    /* Each has an entry for each rank. */
    struct parcel *words, *root_sent, *root_received;
    uint64_t *sent_counts, *sent_offsets, *received_counts, *received_offsets, *announced;
};

enum {
    N_PARCEL_LISTS = 3,
    N_NUMBER_LISTS = 5,
    NO_BUFFER_BYTES = 64
};

static struct hccl *as_hccl(struct collectives *collectives) {
    return (struct hccl *)collectives;
}

#define HCCL_CALL(hccl, err, function, ...)                                                        \
    cann_check(&(hccl)->npu->cann, (aclError)(hccl)->function(__VA_ARGS__), #function, (err))

/* ---- Transfers ---- */

static isotile_status check(struct collectives *collectives, isotile_error *err) {
    struct collectives *job = as_hccl(collectives)->job;
    return job->calls->check(job, err);
}

static void abandon(struct collectives *collectives, const isotile_error *reason) {
    struct collectives *job = as_hccl(collectives)->job;
    job->calls->abandon(job, reason);
}

/* Gives the job's error, which is the first that any rank has had. */
static isotile_status fail(struct hccl *hccl, const isotile_error *reason, isotile_error *err) {
    abandon(&hccl->base, reason);
    return check(&hccl->base, err);
}

/* Waits for all ranks, and has each say what it will send. */
static isotile_status meet(struct hccl *hccl, isotile_error *err) {
    struct transfer counts = {hccl->sent_counts, hccl->announced, hccl->words, hccl->words};
    TRY(collectives_transfer(hccl->job, NULL, &counts, err));
    for (size_t rank = 0; rank < hccl->base.n_ranks; rank++)
        if (hccl->announced[rank] != hccl->received_counts[rank])
            return error_set(err, ISOTILE_ERR_INVALID,
                             "rank %zu is out of step: it sends %" PRIu64 " bytes where %" PRIu64
                             " are due",
                             rank, hccl->announced[rank], hccl->received_counts[rank]);
    return ISOTILE_OK;
}

static isotile_status launch(struct hccl *hccl, struct stream *stream,
                             const struct transfer *transfer, isotile_error *err) {
    const struct device_calls *device = &hccl->npu->calls;
    for (size_t rank = 0; rank < hccl->base.n_ranks; rank++) {
        struct parcel sent = transfer->sent[rank], received = transfer->received[rank];
        hccl->sent_counts[rank] = sent.n_bytes;
        hccl->sent_offsets[rank] = sent.n_bytes ? sent.offset : 0;
        hccl->received_counts[rank] = received.n_bytes;
        hccl->received_offsets[rank] = received.n_bytes ? received.offset : 0;
    }
    TRY(meet(hccl, err));
    TRY(device->event_record(hccl->ready, stream, err));
    TRY(device->stream_wait(hccl->stream, hccl->ready, err));
    return HCCL_CALL(hccl, err, HcclAlltoAllV, transfer->from ? transfer->from : hccl->no_buffer,
                     hccl->sent_counts, hccl->sent_offsets, HCCL_DATA_TYPE_INT8,
                     transfer->to ? transfer->to : hccl->no_buffer, hccl->received_counts,
                     hccl->received_offsets, HCCL_DATA_TYPE_INT8, hccl->comm,
                     as_npu_stream(hccl->stream)->handle);
}

static isotile_status query(struct hccl *hccl, bool *is_idle, isotile_error *err) {
    aclrtStreamStatus status;
    TRY(npu_enter(hccl->npu, err));
    TRY(CANN_CALL(&hccl->npu->cann, err, aclrtStreamQuery, as_npu_stream(hccl->stream)->handle,
                  &status));
    *is_idle = status == ACL_STREAM_STATUS_COMPLETE;
    return ISOTILE_OK;
}

static isotile_status await(struct hccl *hccl, isotile_error *err) {
    double start = clock_seconds();
    for (;;) {
        bool is_idle;
        TRY(query(hccl, &is_idle, err));
        if (is_idle)
            TRY(stream_synchronize(hccl->stream, err));
        TRY(check(&hccl->base, err));
        if (is_idle)
            return ISOTILE_OK;
        backoff(clock_seconds() - start);
    }
}

static isotile_status begin(struct collectives *collectives, struct stream *stream,
                            const struct transfer *transfer, isotile_error *err) {
    struct hccl *hccl = as_hccl(collectives);
    if (!stream)
        return hccl->job->calls->begin(hccl->job, NULL, transfer, err);
    isotile_error reason;
    return launch(hccl, stream, transfer, &reason) ? fail(hccl, &reason, err) : ISOTILE_OK;
}

static isotile_status end(struct collectives *collectives, struct stream *stream,
                          isotile_error *err) {
    struct hccl *hccl = as_hccl(collectives);
    if (!stream)
        return hccl->job->calls->end(hccl->job, NULL, err);
    isotile_error reason;
    return await(hccl, &reason) ? fail(hccl, &reason, err) : ISOTILE_OK;
}

/* ---- Opening and closing ---- */

static isotile_status meet_without_parcels(struct hccl *hccl, isotile_error *err) {
    for (size_t rank = 0; rank < hccl->base.n_ranks; rank++)
        hccl->sent_counts[rank] = hccl->received_counts[rank] = 0;
    return meet(hccl, err);
}

/* A stream that still waits for a lost rank is left to the device's context. */
static void release(struct hccl *hccl) {
    struct device *device = &hccl->npu->base;
    bool is_idle = true;
    if (hccl->stream)
        query(hccl, &is_idle, NULL);
    if (hccl->comm)
        hccl->HcclCommDestroy(hccl->comm);
    if (hccl->ready)
        device->calls->event_destroy(hccl->ready);
    if (hccl->stream && is_idle)
        device->calls->stream_destroy(hccl->stream);
    if (hccl->no_buffer && is_idle)
        device->calls->memory_destroy(device, hccl->no_buffer, NO_BUFFER_BYTES);
    free(hccl->words);
    free(hccl->sent_counts);
    free(hccl);
}

static void destroy(struct collectives *collectives) {
    struct hccl *hccl = as_hccl(collectives);
    isotile_error reason;
    if (await(hccl, &reason) || meet_without_parcels(hccl, &reason))
        abandon(collectives, &reason);
    release(hccl);
}

static isotile_status load(struct hccl *hccl, isotile_error *err) {
#define X(name) TRY(cann_find_hccl(&hccl->npu->cann, #name, (void *)&hccl->name, err));
    HCCL_FUNCTIONS(X)
#undef X
    return ISOTILE_OK;
}

static isotile_status allocate(struct hccl *hccl, isotile_error *err) {
    struct device *device = &hccl->npu->base;
    size_t n = hccl->base.n_ranks;
    hccl->words = calloc(N_PARCEL_LISTS * n, sizeof *hccl->words);
    hccl->sent_counts = calloc(N_NUMBER_LISTS * n, sizeof *hccl->sent_counts);
    hccl->no_buffer = device->calls->memory_create(device, NO_BUFFER_BYTES);
    if (!hccl->words || !hccl->sent_counts || !hccl->no_buffer)
        return error_no_memory(err);
    hccl->root_sent = hccl->words + n;
    hccl->root_received = hccl->words + 2 * n;
    hccl->sent_offsets = hccl->sent_counts + n;
    hccl->received_counts = hccl->sent_counts + 2 * n;
    hccl->received_offsets = hccl->sent_counts + 3 * n;
    hccl->announced = hccl->sent_counts + 4 * n;
    for (size_t rank = 0; rank < n; rank++)
        hccl->words[rank] = (struct parcel){rank * sizeof(uint64_t), sizeof(uint64_t)};
    TRY(device->calls->event_create(device, &hccl->ready, err));
    return device->calls->stream_create(device, &hccl->stream, err);
}

static isotile_status join(struct hccl *hccl, isotile_error *err) {
    size_t own = hccl->base.rank, n_ranks = hccl->base.n_ranks;
    HcclRootInfo made = {0}, root;
    TRY(load(hccl, err));
    TRY(allocate(hccl, err));
    TRY(meet_without_parcels(hccl, err));
    if (own == 0)
        TRY(HCCL_CALL(hccl, err, HcclGetRootInfo, &made));
    for (size_t rank = 0; own == 0 && rank < n_ranks; rank++)
        hccl->root_sent[rank].n_bytes = sizeof made;
    hccl->root_received[0].n_bytes = sizeof root;
    struct transfer spread = {&made, &root, hccl->root_sent, hccl->root_received};
    TRY(collectives_transfer(hccl->job, NULL, &spread, err));
    return HCCL_CALL(hccl, err, HcclCommInitRootInfo, (uint32_t)n_ranks, &root, (uint32_t)own,
                     &hccl->comm);
}

isotile_status hccl_open(struct device *device, struct collectives *job,
                         struct collectives **collectives, isotile_error *err) {
    static const struct collective_calls calls = {destroy, begin, end, check, abandon};
    isotile_error reason;
    struct hccl *hccl = calloc(1, sizeof *hccl);
    if (hccl) {
        *hccl = (struct hccl){*job, job, as_npu(device)};
        hccl->base.calls = &calls;
        hccl->base.name = "hccl";
    }
    if ((hccl ? join(hccl, &reason) : error_no_memory(&reason)) == ISOTILE_OK) {
        *collectives = &hccl->base;
        return ISOTILE_OK;
    }
    job->calls->abandon(job, &reason);
    if (hccl)
        release(hccl);
    return job->calls->check(job, err);
}
