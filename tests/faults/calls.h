/* calls: short uses of the public API, by name. They share one engine, and allocate nothing
 * themselves. */
#pragma once

#include "base/hash.h"
#include "isotile.h"

/* `words` is the call's name and then its KEY=VALUE settings, and ends with NULL. All that a call
 * gets from the library goes into `result`. */
isotile_status calls_make(char **words, struct hasher *result, isotile_error *err);
