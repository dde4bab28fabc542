/* unicode: Python's classes of characters, and its changes of letter case.
 * The jchar functions accept -1, which is in no class. */
#pragma once

#include "jinja/run.h"

bool jchar_is_space(int32_t code);
bool jchar_ends_line(int32_t code);
bool jchar_is_letter(int32_t code);
bool jchar_is_word(int32_t code); /* \w */
bool jchar_is_printable(int32_t code);

enum text_class {
    CLASS_ALNUM,
    CLASS_ALPHA,
    CLASS_ASCII,
    CLASS_DECIMAL,
    CLASS_DIGIT,
    CLASS_IDENTIFIER,
    CLASS_NUMERIC,
    CLASS_PRINTABLE,
    CLASS_SPACE,
    CLASS_LOWER,
    CLASS_UPPER,
    CLASS_TITLE
};

/* What isalnum() and its like answer. */
bool jstr_is_class(struct run *run, struct value string, enum text_class text_class);

enum letter_case {
    CASE_LOWER,
    CASE_UPPER,
    CASE_TITLE,
    CASE_CAPITAL,
    CASE_SWAP,
    CASE_FOLD
};

struct value jstr_recase(struct run *run, struct value string, enum letter_case letter_case);
