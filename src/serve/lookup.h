/* lookup: how an exchange of the model site gets the service that it works on. */
#pragma once

#include "serve/exchange.h"

/* These set `exchange->hold.service`, or else the fault, and wait while the model is being loaded.
 * It stays until the exchange ends. Call one of them, once. The first takes the name from the
 * body's `model`, and for the second it may be NULL. A name in the URL comes before either. */
bool lookup_by_body(struct exchange *exchange, const struct body *body);
bool lookup_by_name(struct exchange *exchange, const char *name);

/* As the first, but neither loads the model nor counts as a use of it. One that is not loaded is no
 * fault. */
bool lookup_if_loaded(struct exchange *exchange, const struct body *body);

/* Gives the model back. Unless `status` is 0, it counts the reply for that model. */
void lookup_finish(struct exchange *exchange, enum http_status status);
