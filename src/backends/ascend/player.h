/* player: launches runs of operators on one stream. It writes each as a script. A script that comes
 * a second time is captured as a graph, and from then on replayed in one call. One thread at a
 * time, with the device's context current. */
#pragma once

#include "backends/ascend/npu.h"

struct player;

/* NULL if memory runs out. */
struct player *player_create(struct npu_stream *stream);

/* The stream must be idle. Accepts NULL. */
void player_destroy(struct player *player);

isotile_status player_run(struct player *player, const struct op *ops, size_t n_ops, void *scratch,
                          isotile_error *err);
