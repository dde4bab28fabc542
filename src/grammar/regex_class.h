/* regex_class: the parts of a pattern that stand for one character. Private to regex.c. */
#pragma once

#include "grammar/source.h"

/* Each of these is called just past its first character, `\` or `[`. */
struct charset regex_read_escape(struct source *source);
struct charset regex_read_class(struct source *source, bool ignores_case);
