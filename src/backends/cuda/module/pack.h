/* pack: turns rows of a model file into the panels of layout.h. */
#pragma once

#include "backends/cuda/layout.h"

/* Packs up to PANEL rows into panel_bytes of zeros. */
void pack_panel(const struct tensor *weight, const void *rows, size_t n_rows, void *panel);
