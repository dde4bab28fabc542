/* number: numbers to text and back, as Python spells them. */
#pragma once

#include "jinja/run.h"

/* Appends the shortest text that reads back as `real`. */
void jnum_add_float(struct run *run, struct value *string, double real, bool is_data);

/* Python's int(text, base) and float(text). They return false for text that is no such number. */
bool jnum_parse_int(struct run *run, struct value text, int64_t base, int64_t *integer);
bool jnum_parse_float(struct run *run, struct value text, double *real);

/* Python's int(real). */
int64_t jnum_truncate(struct run *run, double real);

/* Python's integers have no limit. Ours fail the render rather than wrap. */
_Noreturn void jnum_fail_overflow(struct run *run);
