/* launch: puts an exchange on a stream.
 * Calls of one rank that need the same seat run in the order in which they were made, even from
 * different streams. Those of a graph run as soon as the seat is free. */
#pragma once

#include "hccl/comm.h"
#include "hccl/exchange.h"

/* Copies the exchange, and takes over the reference to `comm`. */
HcclResult launch_exchange(struct comm *comm, const struct exchange *exchange, aclrtStream stream);
