/* date: the moment that a chat template reads as now. */
#pragma once

#include "base/error.h"

#include <time.h>

/* Takes `date` (YYYY-MM-DD[THH:MM[:SS]]), or if that is NULL the environment's ISOTILE_DATE, or
 * else the local time. */
isotile_status date_now(const char *date, struct tm *now, isotile_error *err);
