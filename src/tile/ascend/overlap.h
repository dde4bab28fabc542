/* overlap: a store may reach one address twice, and then its last element counts. Two vector cores
 * that each store half would race, so where that may happen, they take turns. */
#pragma once

#include "tile/ascend/tiles.h"

/* An i1 that holds if the halves of a block store along `axis` share no address. The store's tile
 * is already halved, and its operands are still those of the whole. */
struct tile_value *halves_lie_apart(struct tile_builder *b, const struct tile_op *store,
                                    size_t axis);

/* Unless `lie_apart` holds, has the cores store their halves in the order of the elements. */
void take_turns(struct tile_builder *b, struct tile_op *store, size_t axis,
                struct tile_value *lie_apart, struct tile_value *core);
