/* courier: takes each rank's step from rank 0 to that rank, and its results back. All ranks make
 * the same calls in the same order. One thread at a time. */
#pragma once

#include "base/buf.h"
#include "engine/step.h"
#include "runtime/collectives.h"

/* What every rank is told of each rank's step. */
struct order {
    uint64_t count[STEP_PART_COUNT];
    uint64_t n_bytes, n_logit_rows, n_moves, n_exported_bytes;
    uint64_t is_last; /* there is no step, and none will follow */
};

struct courier {
    struct collectives *job;
    size_t n_vocab;
    struct order *orders; /* for each rank */
    struct parcel *sent, *received;
    struct buf steps, results;
};

/* Takes a zeroed struct, which must be freed whether or not this succeeds. */
isotile_status courier_init(struct courier *courier, struct collectives *job, size_t n_vocab,
                            isotile_error *err);
void courier_free(struct courier *courier);

/* ---- On rank 0, with a step for each rank ---- */

/* NULL `steps` dismisses the ranks. */
isotile_status courier_send(struct courier *courier, struct step *const *steps, isotile_error *err);
isotile_status courier_collect(struct courier *courier, struct step *const *steps,
                               isotile_error *err);

/* ---- On the others ---- */

/* Fills in the step, unless the order is the last. Its logits then go to the courier's memory. */
isotile_status courier_receive(struct courier *courier, struct step *step, isotile_error *err);
isotile_status courier_reply(struct courier *courier, const struct step *step, isotile_error *err);
