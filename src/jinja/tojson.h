/* tojson: Python's json.dumps, which transformers puts in place of Jinja's own filter. */
#pragma once

#include "jinja/builtin.h"

/* The filter, with these parameters. */
#define TOJSON_PARAMETERS "ensure_ascii? indent? separators? sort_keys?"
struct value jinja_tojson(struct run *run, const struct call *call);
