/* axes: finds along which axis the two vector cores of a group can each take half of a tile.
 *
 * Axes that operations tie together, also through transpositions, broadcasts, reductions and
 * control flow, form a class. A class is split throughout or not at all, and no tile is split
 * twice. */
#pragma once

#include "tile/ascend/tiles.h"

/* By the id of each value, its axis, or SIZE_MAX. NULL if nothing can be split. It renumbers the
 * program, and gives each view of a tile in UB its tile_projection as its note, if it has one. */
size_t *choose_split_axes(struct tile_program *program);
