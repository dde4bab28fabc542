/* trip: a request to generate, on its way through the cluster.
 *
 * Any replica makes its plan. The policy then picks the one that runs it, perhaps after a
 * prefiller. If that fails, another gets the same plan, and the tokens that the client has had. */
#pragma once

#include "serve/exchange.h"

/* The exchange's subject is a cluster. */
enum MHD_Result trip_answer(struct exchange *exchange);

/* Ends the exchange's trip, if it has one. `note` may be NULL. */
void trip_close(struct exchange *exchange, struct buf *note);
