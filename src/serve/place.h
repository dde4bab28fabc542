/* place: an exchange's place in the queue of a model's server, with the doorbell by which the
 * engine wakes it. */
#pragma once

#include "base/doorbell.h"
#include "serve/exchange.h"

/* A zeroed struct is no place. */
struct place {
    bool is_taken, has_doorbell;
    struct doorbell doorbell;
};

/* Sets the exchange's fault if the queue is full. Free the place whether or not this succeeds. */
bool place_take(struct place *place, struct exchange *exchange);

/* Leaves the queue, and keeps the doorbell. */
void place_leave(struct place *place, struct exchange *exchange);

/* Once no request can ring any more. */
void place_free(struct place *place, struct exchange *exchange);

/* As exchange_await, for the doorbell. */
bool place_await(struct place *place, struct exchange *exchange, int milliseconds);
