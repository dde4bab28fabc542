/* turnstile: keeps requests from beginning while a model is paused or gets new weights, so that
 * each knows its fingerprint from its first byte on. The engine has a gate of its own, but a reply
 * may be many of its requests. Any thread. */
#pragma once

#include "serve/exchange.h"

bool turnstile_is_shut(const struct service *service);

/* Waits until the exchange's model takes requests, or else sets the fault. The exchange is then
 * inside until it leaves, which it does once it has opened all its requests in the engine. */
bool turnstile_enter(struct exchange *exchange);

/* Accepts an exchange that is not inside. */
void turnstile_leave(struct exchange *exchange);

/* With the model paused or being updated: waits for those that are inside, unless the engine is
 * paused and they cannot go on. If the wait is cut short, it sets the fault. */
bool turnstile_drain(struct exchange *exchange);
