/* measure: scoring a text and timing a round, both through the scheduler that serves requests.
 * See isotile_score and isotile_bench. */
#pragma once

#include "engine/engine.h"

isotile_status measure_score(struct engine *engine, const int32_t *tokens, size_t n_tokens,
                             isotile_score_fn report, void *user, isotile_error *err);

isotile_status measure_speed(struct engine *engine, isotile_bench_round *round, isotile_error *err);
