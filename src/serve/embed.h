/* embed: /v1/embeddings as the work of an HTTP exchange. */
#pragma once

#include "serve/exchange.h"

/* Leaves the whole reply in the exchange's `out`, or else sets its fault. Once the inputs are read,
 * the exchange is out of single file. */
bool embed_answer(struct exchange *exchange, const struct body *body);
