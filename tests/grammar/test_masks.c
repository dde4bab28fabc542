/* Masks against trying every token by itself, which uses neither the trie nor any cache. */
#include "grammar/kit.h"

// NOLINTBEGIN(bugprone-suspicious-missing-comma)
static const char *const sources[] = {
    "{}",
    "{\"type\": \"string\", \"minLength\": 7, \"maxLength\": 45}",
    "{\"type\": \"string\", \"pattern\": \"ab\", \"minLength\": 4, \"maxLength\": 40}",
    "{\"type\": \"object\", \"properties\": {\"ab\": {\"enum\": [\"é\", \"a\\\"b\", 10]}, \"a\": "
    "{\"$ref\": \"#\"}}, \"additionalProperties\": {\"type\": \"string\", \"maxLength\": 3}}",
    "{\"type\": \"object\", \"minProperties\": 3, \"maxProperties\": 4, \"propertyNames\": "
    "{\"maxLength\": 2}, \"additionalProperties\": {\"const\": 1}}",
    "{\"type\": \"array\", \"minItems\": 50, \"items\": {\"type\": \"number\", \"minimum\": -1.5}}",
    "{\"type\": \"array\", \"minItems\": 2, \"items\": {\"type\": \"string\", \"format\": "
    "\"email\"}}",
    ".{0,50}\\n[^a]{3,60}",
    "(?s).*a.{12}",
    "((?!abc).)*abc",
    "([abc1 ]{20,70}[,:])*",
    "[^ ]{0,45}(\\n|b{9})",
    "([a-cé1]{1,14} ){1,4}:[^語]{11,13}",
    "root ::= ([abc é語]{30} ([abc é語] | <[49]>))*",
    "[^\"]{2}([^語]{5}|.{9}c)*",
    "(\\w+ ?){1,30}é",
    "root ::= root root | \"a\" | [^a] \" \" | \"{\" root \"}\"",
    "root ::= ([^\\n]? \"c\"?){4,1000000} \"\\n\"",
    "root ::= (!<mark> | \"a\" <mark>){0,6} <mark> (<[256]> \"1\" | \"zz\" [ab]* | <[97]> .)",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

/* On a small budget, so that most masks take several tries. */
static size_t find_mask(struct cursor *cursor, size_t budget, uint32_t *mask) {
    isotile_error err;
    size_t n_tries = 0;
    for (struct mask_effort effort = {budget, .is_urgent = true}; !effort.is_done;
         effort.limit += budget, n_tries++)
        require_ok(cursor_mask(cursor, &effort, mask, KIT_VOCAB, &err));
    return n_tries;
}

/* Returns one of the allowed tokens, or -1. */
static int32_t check_mask(const uint32_t *mask, struct cursor *plain, uint64_t *seed) {
    int32_t pick = -1;
    size_t n_allowed = 0;
    for (int32_t token = 0; token < 32 * KIT_WORDS; token++) {
        bool fits = cursor_accept(plain, token, NULL) == ISOTILE_OK;
        cursor_rollback(plain, fits);
        require(mask_has(mask, (size_t)token) == fits);
        if (fits && random_below(seed, ++n_allowed) == 0)
            pick = token;
    }
    require((pick < 0) == (cursor_match(plain) == ISOTILE_MATCH_FINAL));
    return pick;
}

TEST(a_mask_has_just_the_tokens_that_fit_also_after_going_back) {
    struct kit kit = kit_open();
    uint32_t mask[KIT_WORDS];
    isotile_error err;
    size_t n_retries = 0;
    for (uint64_t round = 0; round < 2 * COUNT_OF(sources); round++) {
        uint64_t seed = round;
        struct grammar_start start = kit_compile(&kit, sources[round / 2]);
        struct cursor *cursor = kit_cursor(start), *plain = kit_cursor(start);
        grammar_release(start.grammar);
        for (size_t step = 0; step < 50; step++) {
            n_retries += find_mask(cursor, round % 2 ? 2000 : SIZE_MAX / 2, mask) - 1;
            int32_t token = check_mask(mask, plain, &seed);
            size_t n_back = token < 0                ? 99
                            : random_below(&seed, 6) ? 0
                                                     : 1 + random_below(&seed, 3);
            for (size_t i = 0; i < 2; i++) {
                cursor_rollback(i ? plain : cursor, n_back);
                if (n_back == 0)
                    require_ok(cursor_accept(i ? plain : cursor, token, &err));
            }
            assert_int_equal(cursor_match(cursor), cursor_match(plain));
        }
        cursor_destroy(cursor);
        cursor_destroy(plain);
    }
    assert_true(n_retries > 50);
    kit_close(&kit);
}

/* These are long enough for the automaton to forget its states several times. */
TEST(a_long_reply_equals_one_rebuilt_from_its_tokens) {
    enum {
        N_TOKENS = 900
    };
    static const char *const long_ones[] = {
        "{\"type\": \"array\", \"minItems\": 9, \"items\": {\"type\": \"string\", \"minLength\": "
        "3000}}",
        "root ::= [^{}]{1,40} | [^{}]{0,40} \"{\" root \"}\" [^{}]{7000}"};
    struct kit kit = kit_open();
    uint32_t mask[KIT_WORDS];
    isotile_error err;
    for (uint64_t round = 0, seed = 1; round < COUNT_OF(long_ones); round++) {
        struct grammar_start start = kit_compile(&kit, long_ones[round]);
        struct cursor *cursor = kit_cursor(start), *rebuilt = kit_cursor(start);
        for (size_t i = 0; i < N_TOKENS; i++) {
            find_mask(cursor, SIZE_MAX / 2, mask);
            size_t token;
            do
                token = random_below(&seed, KIT_VOCAB);
            while (!mask_has(mask, token));
            require_ok(cursor_accept(cursor, (int32_t)token, &err));
            if (cursor_match(cursor) == ISOTILE_MATCH_FINAL)
                cursor_rollback(cursor, 1);
            else
                require_ok(cursor_accept(rebuilt, (int32_t)token, &err));
        }
        for (size_t n_back = 0; n_back < N_TOKENS; n_back += 100) {
            find_mask(cursor, SIZE_MAX / 2, mask);
            check_mask(mask, rebuilt, &seed);
            cursor_rollback(cursor, 100);
            cursor_rollback(rebuilt, 100);
        }
        cursor_destroy(cursor);
        cursor_destroy(rebuilt);
        grammar_release(start.grammar);
    }
    kit_close(&kit);
}

TEST(only_tokens_of_text_are_ever_free_text) {
    struct kit kit = kit_open();
    struct grammar_start start = kit_compile(&kit, "root ::= .*");
    struct cursor *cursor = kit_cursor(start);
    uint32_t mask[KIT_WORDS];
    isotile_error err;
    find_mask(cursor, SIZE_MAX / 2, mask);
    assert_true(mask_has(mask, ' ') && mask_has(mask, KIT_TWIN) && mask_has(mask, 0xc3));
    assert_false(mask_has(mask, 0xa9) || mask_has(mask, 0xff));
    for (size_t token = KIT_MARK; token < 32 * KIT_WORDS; token++)
        assert_false(mask_has(mask, token));
    require_error(cursor_accept(cursor, KIT_END, &err), ISOTILE_ERR_INVALID, "does not allow");
    require_error(cursor_accept(cursor, -1, &err), ISOTILE_ERR_INVALID, "does not allow");

    /* A model may also have fewer rows than its tokenizer has tokens. */
    require_ok(cursor_mask(cursor, &(struct mask_effort){SIZE_MAX}, mask, 'b', &err));
    assert_int_equal(mask['a' / 32], 3);
    cursor_destroy(cursor);
    grammar_release(start.grammar);
    kit_close(&kit);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mask_has_just_the_tokens_that_fit_also_after_going_back),
        cmocka_unit_test(a_long_reply_equals_one_rebuilt_from_its_tokens),
        cmocka_unit_test(only_tokens_of_text_are_ever_free_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
