/* player: launches runs of operators on one stream. A run that comes a second time becomes a CUDA
 * graph, so a decoding step is one copy and one launch. Call it with the device's
 * context current. */
#pragma once

#include "backends/cuda/module/gpu.h"

/* NULL if memory is short. */
struct player *player_create(struct gpu_stream *stream);
void player_destroy(struct player *player);

isotile_status player_run(struct player *player, const struct op *ops, size_t n_ops,
                          void *workspace, isotile_error *err);
