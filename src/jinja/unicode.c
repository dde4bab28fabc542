#include "jinja/unicode.h"

#include "jinja/str.h"

#include <utf8proc.h>

enum {
    CAPITAL_I_WITH_DOT = 0x130,
    COMBINING_DOT = 0x307,
    CAPITAL_SIGMA = 0x3a3,
    FINAL_SIGMA = 0x3c2,
    MAX_FOLDED = 4
};

static bool in_categories(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    return code >= 0 && utf8proc_category(code) >= first && utf8proc_category(code) <= last;
}

bool jchar_ends_line(int32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

bool jchar_is_space(int32_t code) {
    return code == ' ' || code == '\t' || code == 0x1f || jchar_ends_line(code) ||
           (code > 0x7f && utf8proc_category(code) == UTF8PROC_CATEGORY_ZS);
}

bool jchar_is_letter(int32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

static bool is_numeric(int32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

static bool is_decimal(int32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND);
}

/* Decimal digits, and the raised, lowered and circled ones. */
static bool is_digit(int32_t code) {
    return is_decimal(code) || code == 0xb2 || code == 0xb3 || code == 0xb9 ||
           (code >= 0x2070 && code <= 0x2089 && is_numeric(code)) ||
           (code >= 0x2460 && code <= 0x2468);
}

static bool is_alnum(int32_t code) {
    return jchar_is_letter(code) || is_numeric(code);
}

static bool is_ascii(int32_t code) {
    return code < 0x80;
}

bool jchar_is_word(int32_t code) {
    return code == '_' || is_alnum(code);
}

bool jchar_is_printable(int32_t code) {
    return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

static bool is_titlecase(int32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_LT, UTF8PROC_CATEGORY_LT);
}

static bool is_upper(int32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU) ||
           (utf8proc_tolower(code) != code && !is_titlecase(code));
}

static bool is_lower(int32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL) ||
           (utf8proc_toupper(code) != code && !is_titlecase(code));
}

static bool is_cased(int32_t code) {
    return code >= 0 && (is_lower(code) || is_upper(code) || is_titlecase(code));
}

/* Whether there is a cased character, and all of them are as the class wants. */
static bool has_case(struct value string, enum text_class text_class) {
    bool found = false, follows_cased = false;
    for (size_t at = 0; at < string.size; at = jstr_next(string, at)) {
        int32_t code = jstr_code(string, at);
        bool fits = text_class == CLASS_LOWER   ? is_lower(code)
                    : text_class == CLASS_UPPER ? is_upper(code)
                                                : is_lower(code) == follows_cased;
        follows_cased = is_cased(code);
        if (follows_cased && !fits)
            return false;
        found |= follows_cased;
    }
    return found;
}

bool jstr_is_class(struct run *run, struct value string, enum text_class text_class) {
    static bool (*const members[CLASS_LOWER])(int32_t) = {
        [CLASS_ALNUM] = is_alnum,      [CLASS_ALPHA] = jchar_is_letter,
        [CLASS_ASCII] = is_ascii,      [CLASS_DECIMAL] = is_decimal,
        [CLASS_DIGIT] = is_digit,      [CLASS_IDENTIFIER] = jchar_is_word,
        [CLASS_NUMERIC] = is_numeric,  [CLASS_PRINTABLE] = jchar_is_printable,
        [CLASS_SPACE] = jchar_is_space};
    jinja_spend(run, string.size);
    if (text_class >= CLASS_LOWER)
        return has_case(string, text_class);
    if (text_class == CLASS_IDENTIFIER && is_numeric(jstr_code(string, 0)))
        return false;
    for (size_t at = 0; at < string.size; at = jstr_next(string, at))
        if (!members[text_class](jstr_code(string, at)))
            return false;
    return string.size > 0 || text_class == CLASS_ASCII || text_class == CLASS_PRINTABLE;
}

/* Writes the one or more characters that `code` becomes in lower, upper, title or folded case. */
static size_t map_case(int32_t code, enum letter_case target, int32_t out[MAX_FOLDED]) {
    if (target == CASE_LOWER) {
        out[0] = utf8proc_tolower(code);
        out[1] = COMBINING_DOT;
        return code == CAPITAL_I_WITH_DOT ? 2 : 1;
    }
    int boundary = 0;
    utf8proc_ssize_t n_folded =
        utf8proc_decompose_char(code, out, MAX_FOLDED, UTF8PROC_CASEFOLD, &boundary);
    if (target == CASE_FOLD && n_folded > 0)
        return (size_t)n_folded;
    if (n_folded < 2 || is_upper(code)) {
        out[0] = target == CASE_UPPER ? utf8proc_toupper(code) : utf8proc_totitle(code);
        return 1;
    }
    /* utf8proc lacks the capitals of several letters ("ß" to "SS"), but folding spells them out. */
    for (utf8proc_ssize_t i = 0; i < (target == CASE_UPPER ? n_folded : 1); i++)
        out[i] = utf8proc_toupper(out[i]);
    return (size_t)n_folded;
}

struct value jstr_recase(struct run *run, struct value string, enum letter_case letter_case) {
    struct value result = jv_recast(jv_empty(KIND_STRING), KIND_STRING, string.flavour);
    bool follows_cased = false;
    for (size_t at = 0, next; at < string.size; at = next) {
        int32_t code = jstr_code(string, at), mapped[MAX_FOLDED];
        next = jstr_next(string, at);
        enum letter_case target = letter_case;
        if (letter_case == CASE_TITLE)
            target = follows_cased ? CASE_LOWER : CASE_TITLE;
        else if (letter_case == CASE_CAPITAL)
            target = at > 0 ? CASE_LOWER : CASE_TITLE;
        else if (letter_case == CASE_SWAP)
            target = is_upper(code) ? CASE_LOWER : CASE_UPPER;
        size_t n_mapped = map_case(code, target, mapped);
        if (code == CAPITAL_SIGMA && target == CASE_LOWER && follows_cased &&
            !is_cased(jstr_code(string, next)))
            mapped[0] = FINAL_SIGMA;
        for (size_t i = 0; i < n_mapped; i++)
            jstr_add_char(run, &result, mapped[i], jstr_is_data(string, at));
        follows_cased = is_cased(code);
    }
    return result;
}
