/* format_field: one value laid out by a specification, for both ways of formatting. */
#pragma once

#include "jinja/run.h"

/* The parts of Python's format specification. A zero is a part left out. */
struct field_spec {
    struct value fill;
    int32_t align; /* one of < > ^ = */
    int32_t sign;  /* one of + - and space */
    int32_t grouping;
    int32_t type;
    bool is_alternate, has_precision;
    int width, precision;
};

struct value jformat_string(struct run *run, struct value string, const struct field_spec *spec);

/* For an integer, `precision` is the least number of digits. */
struct value jformat_number(struct run *run, struct value number, const struct field_spec *spec);
