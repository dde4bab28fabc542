/* prefill: computes a plan's prompts for another server, and leaves their blocks in
 * the KV store. */
#pragma once

#include "serve/exchange.h"

#define PREFILL_PATH "/isotile/prefill"

/* The body is the plan. The reply has the store's `namespace`, the number of `blocks` that it now
 * has of the prompts, and the `last_key` of those. */
enum MHD_Result prefill_answer(struct exchange *exchange);
