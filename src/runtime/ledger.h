/* ledger: what the host still has to do once a stream has come to some place.
 *
 * Asynchronous copies need pinned memory, and our callers have none. So each goes through a pinned
 * buffer, and is finished when the host next waits for the stream anyway. Any thread may call the
 * ledger, with the device's context current. */
#pragma once

#include "runtime/device.h"

struct ledger;

/* The vendor's side. A timer is an event that keeps its time. */
struct ledger_calls {
    isotile_status (*pinned_create)(struct stream *stream, size_t n_bytes, void **pinned,
                                    isotile_error *err);
    void (*pinned_destroy)(struct stream *stream, void *pinned);
    isotile_status (*copy)(struct stream *stream, void *to, const void *from, size_t n_bytes,
                           enum copy_direction direction, isotile_error *err);
    isotile_status (*timer_create)(struct stream *stream, void **timer, isotile_error *err);
    void (*timer_destroy)(struct stream *stream, void *timer);
    isotile_status (*timer_record)(struct stream *stream, void *timer, isotile_error *err);
    float (*milliseconds)(struct stream *stream, void *from_timer, void *to_timer);
    void (*graph_destroy)(struct stream *stream, void *graph); /* only for ledger_retire */
};

isotile_status ledger_create(const struct ledger_calls *calls, struct stream *stream,
                             struct ledger **ledger, isotile_error *err);

/* The stream must be idle. What was not settled is dropped. Accepts NULL. */
void ledger_destroy(struct ledger *ledger);

/* The host's memory is free again at once. */
isotile_status ledger_upload(struct ledger *ledger, void *to, const void *from, size_t n_bytes,
                             isotile_error *err);
isotile_status ledger_download(struct ledger *ledger, void *to, const void *from, size_t n_bytes,
                               isotile_error *err);
isotile_status ledger_stamp(struct ledger *ledger, double *when, isotile_error *err);

/* As a download, but it adds 64-bit counts to the host's, which are atomic. */
isotile_status ledger_add_counts(struct ledger *ledger, void *to, const void *from, size_t n_bytes,
                                 isotile_error *err);

/* Destroys a graph once the stream has done with it. */
isotile_status ledger_retire(struct ledger *ledger, void *graph, isotile_error *err);

/* Stands for all entries so far. */
uint64_t ledger_ticket(struct ledger *ledger);

/* For when the stream has come that far. Without `has_succeeded`, nothing is written. */
void ledger_settle(struct ledger *ledger, uint64_t ticket, bool has_succeeded);
