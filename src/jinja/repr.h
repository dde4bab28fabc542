/* repr: values as text, spelled as Python spells them. Quotes and brackets are data if the value
 * that they enclose is. */
#pragma once

#include "jinja/run.h"

/* str(). A string stays as it is, markup included, and undefined is empty. */
struct value jv_to_string(struct run *run, struct value value);

enum repr_style {
    REPR_PLAIN,
    REPR_ASCII, /* ascii() */
    REPR_SORTED /* dicts in the order of their keys, as pprint has them */
};

struct value jv_repr(struct run *run, struct value value, enum repr_style style);
