/* neighbour: tells when the process of another rank on this machine has ended. That is known long
 * before its silence, and so before mpirun ends the others, which leaves them time to say why. */
#pragma once

#include "base/util.h"

/* Means something only on the same machine. */
struct process_id {
    uint64_t space, number;
};
struct process_id neighbour_own_id(void);

/* A file to close, or -1 if the process cannot be seen from here, or this is not Linux. */
int neighbour_open(struct process_id process);

/* Accepts -1. */
bool neighbour_has_ended(int file);
