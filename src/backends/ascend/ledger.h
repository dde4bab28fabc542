/* ledger: what the host still has to do once a stream has come to some place.
 *
 * Asynchronous copies need pinned memory, and our callers have none. So each goes through a pinned
 * buffer, and is finished when the host next waits for the stream anyway. Any thread may call the
 * ledger, with the device's context current. */
#pragma once

#include "backends/ascend/library.h"

struct ledger;

isotile_status ledger_create(const struct cann *cann, aclrtStream stream, struct ledger **ledger,
                             isotile_error *err);

/* The stream must be idle. What was not settled is dropped. Accepts NULL. */
void ledger_destroy(struct ledger *ledger);

/* The host's memory is free again at once. */
isotile_status ledger_upload(struct ledger *ledger, void *to, const void *from, size_t n_bytes,
                             isotile_error *err);
isotile_status ledger_download(struct ledger *ledger, void *to, const void *from, size_t n_bytes,
                               isotile_error *err);
isotile_status ledger_stamp(struct ledger *ledger, double *when, isotile_error *err);

/* Destroys a graph once the stream has done with it. */
isotile_status ledger_retire(struct ledger *ledger, aclmdlRI graph, isotile_error *err);

/* Stands for all entries so far. */
uint64_t ledger_ticket(struct ledger *ledger);

/* For when the stream has come that far. Without `has_succeeded`, nothing is written. */
void ledger_settle(struct ledger *ledger, uint64_t ticket, bool has_succeeded);
