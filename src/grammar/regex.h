/* regex: regular expressions as JSON Schema has them (ECMA-262, on characters), with the spellings
 * of Python and PCRE that do not conflict with those. */
#pragma once

#include "grammar/expr.h"

/* An expression of characters and assertions, for dfa_of_expr. */
struct expr *regex_parse(struct draft *draft, struct span text);

/* The texts that the pattern matches as a whole, ready to be compiled. */
struct expr *regex_language(struct draft *draft, struct span text);

/* An expression of characters that is just this text. */
struct expr *regex_literal(struct draft *draft, struct span text);
