/* keeper: one scheduler's dealings with the store.
 *
 * A sequence that starts with blocks missing sits out the steps while they are fetched into its own
 * pages. Its pages are saved when it has its first token, and again when it ends. Either way, a
 * page is copied on the device's stream, just before a step. Only the engine's thread calls this,
 * and all functions accept a NULL keeper. */
#pragma once

#include "engine/step.h"

struct keeper;
struct porter;
struct scheduler;
struct sequence;

/* Borrows both. */
isotile_status keeper_create(struct porter *porter, struct scheduler *scheduler,
                             struct keeper **keeper, isotile_error *err);
void keeper_destroy(struct keeper *keeper);

/* For a sequence that has its pages and its cached prefix. If this gives it a `load`, the keeper
 * later calls scheduler_settle. */
void keeper_load(struct keeper *keeper, struct sequence *sequence);
void keeper_cancel_load(struct keeper *keeper, struct sequence *sequence);

/* For a sequence that has been given a token, and goes on. */
void keeper_save_prompt(struct keeper *keeper, struct sequence *sequence);

/* For one that ends. Returns true if it is parked until it is told `stored`. */
bool keeper_save_all(struct keeper *keeper, struct sequence *sequence, bool waits);

/* Lists the pages that move before a step, and takes them back once it has run, or has failed. */
void keeper_plan(struct keeper *keeper, struct step *step);
void keeper_finish(struct keeper *keeper, struct step *step, bool has_run);

/* After a failure of the device: ends the saves. */
void keeper_give_up(struct keeper *keeper);

void keeper_add_stats(const struct keeper *keeper, isotile_engine_stats *stats);
