/* speculator: decides for each step whether to draft, and which drafts to verify.
 *
 * A step with drafts can be planned only when the one before has been delivered, and the next only
 * after it. So the host's work is hidden behind the device only while there are none. All calls
 * come from the engine's thread, and accept a NULL speculator, which never drafts. */
#pragma once

#include "engine/draft/drafter.h"
#include "engine/scheduler.h"

struct speculator;

/* Borrows the drafter, which has been started, and the scheduler. */
isotile_status speculator_create(struct drafter *drafter, struct scheduler *scheduler,
                                 const struct budget *budget, size_t n_vocab,
                                 struct speculator **speculator, isotile_error *err);
void speculator_destroy(struct speculator *speculator);

/* Whether the next step should wait for the results of the one under way, to get drafts. */
bool speculator_wants_results(struct speculator *speculator, const struct step *step,
                              const struct ticket *tickets);

/* Gives proposals to the scheduler's chosen sequences. No step may be under way. Sets
 * `is_alone` if the next step must then wait for the results of this one. */
isotile_status speculator_propose(struct speculator *speculator, bool *is_alone,
                                  isotile_error *err);

/* Sees a result that is about to be delivered. */
void speculator_see(struct speculator *speculator, const struct ticket *ticket, int32_t token);

/* Learns from a step that has ended, before its results are delivered. */
void speculator_time(struct speculator *speculator, const struct step *step,
                     const struct ticket *tickets);

/* Of all sequences. Any thread may read them. NULL for no speculator. */
const struct draft_counts *speculator_counts(const struct speculator *speculator);
