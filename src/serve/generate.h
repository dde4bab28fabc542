/* generate: a completion on an HTTP exchange, whole or as server-sent events, for as long as its
 * client is there. Private to the server. */
#pragma once

#include "serve/exchange.h"

/* Takes a place in the queue and opens the completion, or else sets the exchange's fault. */
bool generate_open(struct exchange *exchange, enum endpoint endpoint, const struct body *body);

enum MHD_Result generate_answer(struct exchange *exchange);

/* Cancels what still runs and gives up the place, if there is one. */
void generate_close(struct exchange *exchange);
