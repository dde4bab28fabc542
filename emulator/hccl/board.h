/* board: the shared memory in which the ranks of one communicator meet.
 *
 * It is a file without a name, which ranks open through /proc of the process that made it, so it
 * goes with its last user however that ends. No rank ever holds a lock that another waits for.
 *
 * Every rank has a seat for collectives, and every ordered pair of ranks has two for sends. Only
 * its owner writes to a seat, and the others read it between two meetings. The first failure is
 * kept on the board for good, and ends every wait. */
#pragma once

#include "hccl/signature.h"

#include <stdatomic.h>

enum {
    BOARD_MAX_RANKS = 64,
    SEAT_BYTES = 256 << 10
};

struct seat {
    _Atomic uint32_t n_meetings;
    struct signature signature;
    uint64_t send_counts[BOARD_MAX_RANKS], recv_counts[BOARD_MAX_RANKS];
    _Alignas(CACHE_LINE) char data[SEAT_BYTES];
};

/* One rank's view. */
struct board {
    struct board_memory *memory;
    int file;
    uint32_t rank, n_ranks;
};

/* Those who take part in one call, in rank order or as sender and receiver. */
struct party {
    struct seat *seats;
    uint32_t size, own;
    uint32_t ranks[BOARD_MAX_RANKS];
};

/* These two report their own failures, in the name of `call`. */
HcclResult board_create(HcclRootInfo *info, const char *call);
HcclResult board_join(struct board *board, const HcclRootInfo *info, uint32_t rank,
                      uint32_t n_ranks, int32_t device, const char *call);

/* Lets go of what board_create holds, if that was in this process. Nobody can join afterwards. */
void board_close_door(const HcclRootInfo *info);

void board_leave(struct board *board);

int32_t board_device(const struct board *board, uint32_t rank);

/* Takes this rank's seat for a call. */
struct party board_sit(struct board *board, struct signature signature);

/* Waits until all of the party have come as often as this rank. False if the board has failed. */
bool board_meet(struct board *board, const struct party *party);

/* Keeps the failure unless there is one already. It is HCCL_E_TIMEOUT or a disagreement. */
void board_fail(struct board *board, HcclResult result, const char *format, ...) PRINTF_LIKE(3, 4);

HcclResult board_result(const struct board *board);

/* Makes the board's failure a finding of this rank, and returns the stream's error code. */
int board_report(const struct board *board, const char *call);
