/* signs: what a template's text shows of the names that it knows. */
#pragma once

#include <stdbool.h>

/* Whether the word is a string of its own, in quotes of either kind. */
bool signs_quote(const char *source, const char *word);

/* Whether a member of that name is looked up, after a dot or in quotes. */
bool signs_read_member(const char *source, const char *name);
