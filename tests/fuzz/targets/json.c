/* The target for the JSON parser, against Jansson's. */
#include "fuzz/fuzz.h"

#include "base/json_tree.h"

static json_t *parse(struct part text, struct json_rules rules) {
    struct json_problem problem;
    json_t *value = json_tree_build(text.data, text.size, rules, &problem);
    require(value ? !problem.flaw : problem.flaw && problem.cause && problem.offset <= text.size);
    return value;
}

/* A text. Jansson overlooks a NUL after a number or a word, so it gets no text that has one. */
void fuzz_json(const struct part *parts) {
    struct part text = parts[0];
    bool is_picky = text.size % 2;
    size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL | (is_picky ? JSON_REJECT_DUPLICATES : 0);
    json_t *strict = parse(text, (struct json_rules){.refuses_repeated_keys = is_picky});
    json_t *theirs =
        memchr(text.data, 0, text.size) ? NULL : json_loadb(text.data, text.size, flags, NULL);
    require(strict == theirs || json_equal(strict, theirs));
    for (enum json_wide wide = JSON_WIDE_AS_REAL; wide <= JSON_WIDE_AS_DIGITS; wide++) {
        json_t *lenient = parse(text, (struct json_rules){wide, .is_python = true});
        require(!strict || json_equal(strict, lenient));
        json_decref(lenient);
    }
    fuzz_n_accepted += strict != NULL;
    json_decref(strict);
    json_decref(theirs);
}
