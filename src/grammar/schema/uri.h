/* uri: references resolved by RFC 3986, to be compared as names. Nothing is ever fetched. */
#pragma once

#include "grammar/expr.h"

/* The address, without its fragment, that a reference names from a base that has no fragment. */
const char *uri_resolve(struct draft *draft, const char *base, const char *reference);

/* The reference's fragment with its percent escapes decoded. It may be empty. */
const char *uri_fragment(struct draft *draft, const char *reference);
