/* format: Python's two ways to fill in a string. A pattern that is markup escapes its fillings. */
#pragma once

#include "jinja/builtin.h"

/* `pattern % values`. */
struct value jformat_percent(struct run *run, struct value pattern, struct value values);

/* `pattern.format(...)`. */
struct value jformat_braces(struct run *run, struct value pattern, struct arguments arguments);
