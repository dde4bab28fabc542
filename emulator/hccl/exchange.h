/* exchange: every collective as pieces that go from each rank to each other one.
 * They pass through the seats a slice at a time, so a call of any size needs no more memory. */
#pragma once

#include "hccl/board.h"

/* In elements. */
struct piece {
    uint64_t offset, count;
};

/* Pieces are indexed by place in the party. Unless the collective is personal, all pieces sent that
 * are not empty are the same one. If it reduces, so are all pieces received. */
struct exchange {
    struct signature signature;
    const void *send, *recv; /* the client's addresses */
    struct piece sent[BOARD_MAX_RANKS], received[BOARD_MAX_RANKS];
};

/* Runs as stream work and reports as such. One thread at a time may use a seat. */
int exchange_run(struct board *board, const struct exchange *exchange);
