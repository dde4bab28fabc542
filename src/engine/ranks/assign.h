/* assign: chooses the rank that keeps a request's KV cache and runs its attention. */
#pragma once

#include "engine/pipeline.h"

/* Among the ranks that are about as idle as any, the one with the longest cached prefix. */
struct pipeline *assign_rank(struct pipeline *pipelines, size_t n_ranks,
                             const struct sequence *sequence);
