/* PCRE2 has Unicode's tables but does not list them, so it is shown every character. */
#include "base/buf.h"
#include "base/utf8.h"
#include "grammar/charset.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

enum {
    RUN_CHARACTERS = 4096,
    STEPS_PER_PROPERTY = 4 << 20
};

/* The long names of the general categories, of which PCRE2 knows only the short ones. */
static const char *const categories[][2] = {
    {"Letter", "L"},
    {"Cased_Letter", "L&"},
    {"LC", "L&"},
    {"Uppercase_Letter", "Lu"},
    {"Lowercase_Letter", "Ll"},
    {"Titlecase_Letter", "Lt"},
    {"Modifier_Letter", "Lm"},
    {"Other_Letter", "Lo"},
    {"Mark", "M"},
    {"Nonspacing_Mark", "Mn"},
    {"Spacing_Mark", "Mc"},
    {"Enclosing_Mark", "Me"},
    {"Number", "N"},
    {"Decimal_Number", "Nd"},
    {"digit", "Nd"},
    {"Letter_Number", "Nl"},
    {"Other_Number", "No"},
    {"Punctuation", "P"},
    {"punct", "P"},
    {"Connector_Punctuation", "Pc"},
    {"Dash_Punctuation", "Pd"},
    {"Open_Punctuation", "Ps"},
    {"Close_Punctuation", "Pe"},
    {"Initial_Punctuation", "Pi"},
    {"Final_Punctuation", "Pf"},
    {"Other_Punctuation", "Po"},
    {"Symbol", "S"},
    {"Math_Symbol", "Sm"},
    {"Currency_Symbol", "Sc"},
    {"Modifier_Symbol", "Sk"},
    {"Other_Symbol", "So"},
    {"Separator", "Z"},
    {"Space_Separator", "Zs"},
    {"Line_Separator", "Zl"},
    {"Paragraph_Separator", "Zp"},
    {"Other", "C"},
    {"Control", "Cc"},
    {"cntrl", "Cc"},
    {"Format", "Cf"},
    {"Private_Use", "Co"},
    {"Unassigned", "Cn"},
};

static const char *pcre_name(const char *name) {
    if (str_starts_with(name, "General_Category=") || str_starts_with(name, "gc="))
        name = strchr(name, '=') + 1;
    for (size_t i = 0; i < COUNT_OF(categories); i++)
        if (strcmp(name, categories[i][0]) == 0)
            return categories[i][1];
    return name;
}

struct search {
    struct draft *draft;
    pcre2_code *code;
    pcre2_match_data *match;
    range_list found;
};

static uint32_t character_at(const char *text, size_t at, size_t n_bytes) {
    int32_t code;
    utf8_decode(text + at, n_bytes - at, &code);
    return (uint32_t)code;
}

static void search_run(struct search *search, uint32_t first, uint32_t last) {
    char text[4 * RUN_CHARACTERS];
    size_t n_bytes = 0;
    for (uint32_t c = first; c <= last; c++)
        n_bytes += utf8_encode((int32_t)c, text + n_bytes);
    const PCRE2_SIZE *span = pcre2_get_ovector_pointer(search->match);
    for (size_t at = 0;; at = span[1]) {
        int result = pcre2_match(search->code, (PCRE2_SPTR)text, n_bytes, at, PCRE2_NO_UTF_CHECK,
                                 search->match, NULL);
        if (result == PCRE2_ERROR_NOMEMORY)
            draft_fail_for_memory(search->draft);
        if (result <= 0)
            return;
        LIST_PUSH(search->draft, search->found,
                  {character_at(text, span[0], n_bytes),
                   span[1] < n_bytes ? character_at(text, span[1], n_bytes) - 1 : last});
    }
}

static void search_all(void *context) {
    struct search *search = context;
    if (!search->match)
        draft_fail_for_memory(search->draft);
    for (size_t i = 0; i < charset_all.n_ranges; i++) {
        struct char_range range = charset_all.ranges[i];
        for (uint32_t first = range.first; first <= range.last; first += RUN_CHARACTERS)
            search_run(search, first, (uint32_t)min_size(range.last, first + RUN_CHARACTERS - 1));
    }
}

static bool look_up(struct draft *draft, const char *name, struct charset *set) {
    draft_spend(draft, STEPS_PER_PROPERTY);
    /* A script's bare name would take in the characters that it shares with others. */
    const char *patterns[] = {draft_format(draft, "\\p{sc=%s}+", name),
                              draft_format(draft, "\\p{%s}+", name)};
    struct search search = {draft};
    for (size_t i = strlen(name) <= 2 && strcmp(name, "Yi") != 0; i < 2 && !search.code; i++) {
        int problem;
        search.code = pcre2_compile((PCRE2_SPTR)patterns[i], PCRE2_ZERO_TERMINATED, PCRE2_UTF,
                                    &problem, &(PCRE2_SIZE){0}, NULL);
        if (!search.code && problem == PCRE2_ERROR_HEAP_FAILED)
            draft_fail_for_memory(draft);
    }
    if (!search.code)
        return false;
    pcre2_jit_compile(search.code, PCRE2_JIT_COMPLETE);
    search.match = pcre2_match_data_create(1, NULL);
    isotile_status status = draft_try(draft, search_all, &search);
    pcre2_match_data_free(search.match);
    pcre2_code_free(search.code);
    if (status != ISOTILE_OK)
        draft_throw(draft);
    *set = charset_of(draft, search.found.items, search.found.n);
    return true;
}

bool charset_property(struct draft *draft, const char *name, struct charset *set) {
    name = pcre_name(name);
    struct charset **known =
        (struct charset **)memo_at(draft, &draft->properties, name, strlen(name));
    if (!*known) {
        if (!look_up(draft, name, set))
            return false;
        *known = DRAFT_NEW(draft, struct charset);
        **known = *set;
    }
    *set = **known;
    return true;
}
