/* generate: a completion as the work of an HTTP exchange, whole or streamed. */
#pragma once

#include "serve/completion.h"
#include "serve/exchange.h"

/* Takes a place in the queue and opens the completion, or else sets the exchange's fault. It takes
 * over the relay, and leaves it zeroed. */
bool generate_open(struct exchange *exchange, enum endpoint endpoint, const struct body *body,
                   struct relay *relay);

enum MHD_Result generate_answer(struct exchange *exchange);

/* Cancels what still runs and gives up the place, if there is one. `note` may be NULL. */
void generate_close(struct exchange *exchange, struct buf *note);
