/* events: a reply as server-sent events, for as long as its client is there. */
#pragma once

#include "serve/exchange.h"

/* Waits up to so long for events, and appends them to the exchange's `out`. Returns whether more
 * are to come; a failure is in the exchange's fault. */
typedef bool events_fn(struct exchange *exchange, int milliseconds);

/* Queues a reply that begins with what `out` has. It adds any fault, and outside a dialect the last
 * `[DONE]`. */
enum MHD_Result events_send(struct exchange *exchange, events_fn *await, bool goes_on);
