#include "runtime/fabric.h"

#include "runtime/backoff.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    N_PARCEL_LISTS = 3,
    N_NUMBER_LISTS = 5,
    NO_BUFFER_BYTES = 64
};

static struct fabric *as_fabric(struct collectives *collectives) {
    return (struct fabric *)collectives;
}

/* ---- Transfers ---- */

static isotile_status check(struct collectives *collectives, isotile_error *err) {
    struct collectives *job = as_fabric(collectives)->job;
    return job->calls->check(job, err);
}

static void abandon(struct collectives *collectives, const isotile_error *reason) {
    struct collectives *job = as_fabric(collectives)->job;
    job->calls->abandon(job, reason);
}

/* Gives the job's error, which is the first that any rank has had. A transfer that went on waiting
 * would hold up every call that waits for the whole device, such as freeing memory. */
static isotile_status fail(struct fabric *fabric, const isotile_error *reason, isotile_error *err) {
    abandon(&fabric->base, reason);
    if (fabric->vendor->can_abort && fabric->communicator) {
        fabric->vendor->leave(fabric, false);
        fabric->communicator = NULL;
    }
    return check(&fabric->base, err);
}

/* Waits for all ranks, and has each say what it will send. */
static isotile_status meet(struct fabric *fabric, isotile_error *err) {
    struct transfer counts = {fabric->sent_counts, fabric->announced, fabric->words, fabric->words};
    TRY(collectives_transfer(fabric->job, NULL, &counts, err));
    for (size_t rank = 0; rank < fabric->base.n_ranks; rank++)
        if (fabric->announced[rank] != fabric->received_counts[rank])
            return error_set(err, ISOTILE_ERR_INVALID,
                             "rank %zu is out of step: it sends %" PRIu64 " bytes where %" PRIu64
                             " are due",
                             rank, fabric->announced[rank], fabric->received_counts[rank]);
    return ISOTILE_OK;
}

static isotile_status launch(struct fabric *fabric, struct stream *stream,
                             const struct transfer *transfer, isotile_error *err) {
    const struct device_calls *device = fabric->device->calls;
    for (size_t rank = 0; rank < fabric->base.n_ranks; rank++) {
        struct parcel sent = transfer->sent[rank], received = transfer->received[rank];
        fabric->sent_counts[rank] = sent.n_bytes;
        fabric->sent_offsets[rank] = sent.n_bytes ? sent.offset : 0;
        fabric->received_counts[rank] = received.n_bytes;
        fabric->received_offsets[rank] = received.n_bytes ? received.offset : 0;
    }
    TRY(meet(fabric, err));
    TRY(device->event_record(fabric->ready, stream, err));
    TRY(device->stream_wait(fabric->stream, fabric->ready, err));
    return fabric->vendor->exchange(fabric, transfer->from ? transfer->from : fabric->no_buffer,
                                    transfer->to ? transfer->to : fabric->no_buffer, err);
}

static isotile_status await(struct fabric *fabric, isotile_error *err) {
    double start = clock_seconds();
    for (;;) {
        bool is_idle;
        TRY(fabric->vendor->query(fabric, &is_idle, err));
        if (is_idle)
            TRY(stream_synchronize(fabric->stream, err));
        TRY(check(&fabric->base, err));
        if (is_idle)
            return ISOTILE_OK;
        backoff(clock_seconds() - start);
    }
}

static isotile_status begin(struct collectives *collectives, struct stream *stream,
                            const struct transfer *transfer, isotile_error *err) {
    struct fabric *fabric = as_fabric(collectives);
    if (!stream)
        return fabric->job->calls->begin(fabric->job, NULL, transfer, err);
    isotile_error reason;
    return launch(fabric, stream, transfer, &reason) ? fail(fabric, &reason, err) : ISOTILE_OK;
}

static isotile_status end(struct collectives *collectives, struct stream *stream,
                          isotile_error *err) {
    struct fabric *fabric = as_fabric(collectives);
    if (!stream)
        return fabric->job->calls->end(fabric->job, NULL, err);
    isotile_error reason;
    return await(fabric, &reason) ? fail(fabric, &reason, err) : ISOTILE_OK;
}

/* ---- Opening and closing ---- */

static isotile_status meet_without_parcels(struct fabric *fabric, isotile_error *err) {
    for (size_t rank = 0; rank < fabric->base.n_ranks; rank++)
        fabric->sent_counts[rank] = fabric->received_counts[rank] = 0;
    return meet(fabric, err);
}

/* A stream that still waits for a lost rank is left to the device's context. */
static void release(struct fabric *fabric) {
    struct device *device = fabric->device;
    bool is_idle = true;
    if (fabric->stream)
        fabric->vendor->query(fabric, &is_idle, NULL);
    if (fabric->communicator)
        fabric->vendor->leave(fabric, is_idle);
    if (fabric->ready)
        device->calls->event_destroy(fabric->ready);
    if (fabric->stream && is_idle)
        device->calls->stream_destroy(fabric->stream);
    if (fabric->no_buffer && is_idle)
        device->calls->memory_destroy(device, fabric->no_buffer, NO_BUFFER_BYTES);
    free(fabric->roots);
    free(fabric->words);
    free(fabric->sent_counts);
    free(fabric);
}

static void destroy(struct collectives *collectives) {
    struct fabric *fabric = as_fabric(collectives);
    isotile_error reason;
    if (await(fabric, &reason) || meet_without_parcels(fabric, &reason))
        abandon(collectives, &reason);
    release(fabric);
}

static isotile_status allocate(struct fabric *fabric, isotile_error *err) {
    struct device *device = fabric->device;
    size_t n = fabric->base.n_ranks;
    fabric->words = calloc(N_PARCEL_LISTS * n, sizeof *fabric->words);
    fabric->sent_counts = calloc(N_NUMBER_LISTS * n, sizeof *fabric->sent_counts);
    fabric->no_buffer = device->calls->memory_create(device, NO_BUFFER_BYTES);
    fabric->roots = calloc(2, fabric->vendor->root_bytes);
    if (!fabric->roots || !fabric->words || !fabric->sent_counts || !fabric->no_buffer)
        return error_no_memory(err);
    fabric->root_sent = fabric->words + n;
    fabric->root_received = fabric->words + 2 * n;
    fabric->sent_offsets = fabric->sent_counts + n;
    fabric->received_counts = fabric->sent_counts + 2 * n;
    fabric->received_offsets = fabric->sent_counts + 3 * n;
    fabric->announced = fabric->sent_counts + 4 * n;
    for (size_t rank = 0; rank < n; rank++)
        fabric->words[rank] = (struct parcel){rank * sizeof(uint64_t), sizeof(uint64_t)};
    TRY(device->calls->event_create(device, &fabric->ready, err));
    return device->calls->stream_create(device, &fabric->stream, err);
}

static isotile_status join(struct fabric *fabric, isotile_error *err) {
    size_t own = fabric->base.rank, n_bytes = fabric->vendor->root_bytes;
    TRY(fabric->vendor->load(fabric, err));
    TRY(allocate(fabric, err));
    TRY(meet_without_parcels(fabric, err));
    char *made = fabric->roots, *root = made + n_bytes;
    if (own == 0)
        TRY(fabric->vendor->make_root(fabric, made, err));
    for (size_t rank = 0; own == 0 && rank < fabric->base.n_ranks; rank++)
        fabric->root_sent[rank].n_bytes = n_bytes;
    fabric->root_received[0].n_bytes = n_bytes;
    struct transfer spread = {made, root, fabric->root_sent, fabric->root_received};
    TRY(collectives_transfer(fabric->job, NULL, &spread, err));
    return fabric->vendor->join(fabric, root, err);
}

isotile_status fabric_open(const struct fabric_vendor *vendor, struct device *device,
                           struct collectives *job, struct collectives **collectives,
                           isotile_error *err) {
    static const struct collective_calls calls = {destroy, begin, end, check, abandon};
    isotile_error reason;
    struct fabric *fabric = calloc(1, vendor->struct_bytes);
    if (fabric) {
        *fabric = (struct fabric){*job, job, vendor, device};
        fabric->base.calls = &calls;
        fabric->base.name = vendor->name;
    }
    if ((fabric ? join(fabric, &reason) : error_no_memory(&reason)) == ISOTILE_OK) {
        *collectives = &fabric->base;
        return ISOTILE_OK;
    }
    job->calls->abandon(job, &reason);
    if (fabric)
        release(fabric);
    return job->calls->check(job, err);
}
