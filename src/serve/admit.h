/* admit: finds a request's route, and checks who may ask. It also has the routes that every site
 * has: the chat page, the version and preflights. Private to the server. */
#pragma once

#include "serve/exchange.h"

/* Finds the exchange's route and checks its headers, or else sets its fault. */
bool admit(struct exchange *exchange);
