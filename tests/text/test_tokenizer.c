#include "toy.h"

#define require_ids(tokenizer, text, is_data, flags, ...)                                          \
    check_ids(tokenizer, text, is_data, flags, (const int32_t[]){__VA_ARGS__},                     \
              sizeof(const int32_t[]){__VA_ARGS__})

static void check_ids(const struct tokenizer *tokenizer, const char *text, const char *is_data,
                      uint32_t flags, const int32_t *expected, size_t expected_bytes) {
    isotile_error err;
    struct token_list tokens = {0};
    require_ok(tokenizer_encode(tokenizer, text, strlen(text), (const uint8_t *)is_data, flags,
                                &tokens, &err));
    assert_int_equal(tokens.n_ids * sizeof *tokens.ids, expected_bytes);
    assert_memory_equal(tokens.ids, expected, expected_bytes);
    free(tokens.ids);
}

static struct buf toy_with(const char *old, const char *new) {
    struct buf json = toy_json(), changed = {0};
    const char *found = strstr(json.data, old);
    require(found);
    buf_printf(&changed, "%.*s%s%s", (int)(found - json.data), json.data, new, found + strlen(old));
    buf_free(&json);
    return changed;
}

TEST(flags_decide_on_bos_and_control_tokens) {
    struct tokenizer *toy = toy_tokenizer();
    require_ids(toy, "to go", NULL, ISOTILE_ADD_SPECIAL, BOS, SPACE_TO, SPACE_GO);
    require_ids(toy, "<s>go", NULL, ISOTILE_PARSE_SPECIAL, BOS, GO);
    require_ids(toy, "<s>", NULL, 0, SPACE, BYTE_0 + '<', BYTE_0 + 's', BYTE_0 + '>');
    tokenizer_destroy(toy);
}

TEST(data_stops_control_tokens_but_not_merges) {
    struct tokenizer *toy = toy_tokenizer();
    require_ids(toy, "<s><s>", "\0\0\0\0\0\1", ISOTILE_PARSE_SPECIAL, BOS, BYTE_0 + '<',
                BYTE_0 + 's', BYTE_0 + '>');
    require_ids(toy, "to go</s>", "\0\1\1\1\0\0\0\0\0", ISOTILE_PARSE_SPECIAL, SPACE_TO, SPACE_GO,
                EOS);
    tokenizer_destroy(toy);
}

TEST(broken_utf8_is_refused_and_leaves_the_list_alone) {
    isotile_error err;
    struct tokenizer *toy = toy_tokenizer();
    struct token_list tokens = {0};
    require_ok(tokenizer_encode(toy, NULL, 0, NULL, ISOTILE_ADD_SPECIAL, &tokens, &err));
    require_error(
        tokenizer_encode(toy, "to\xed\xa0\x80", 5, NULL, ISOTILE_ADD_SPECIAL, &tokens, &err),
        ISOTILE_ERR_INVALID, "not valid UTF-8 (byte 0xed at offset 2)");
    assert_int_equal(tokens.n_ids, 1);
    free(tokens.ids);
    tokenizer_destroy(toy);
}

TEST(decoding_skips_ids_without_a_token_and_repairs_bytes) {
    isotile_error err;
    struct tokenizer *toy = toy_tokenizer();
    const int32_t ids[] = {TOY_SIZE, SPACE_TO, -1, SPACE_GO, BYTE_0 + 0xff, EOS, BYTE_0 + 0xe2};
    struct buf text = {0};
    require_ok(tokenizer_decode(toy, ids, COUNT_OF(ids), &text, &err));
    assert_string_equal(text.data, "to go\uFFFD</s>\uFFFD");
    assert_int_equal(tokenizer_size(toy), TOY_SIZE);
    buf_free(&text);
    tokenizer_destroy(toy);
}

/* Quadratic time would not finish, and the digits overflow PCRE2's default stack. */
TEST(long_runs_come_back_whole) {
    static const char *const units[] = {"to", " ", "\n", "7", "a", "\u0334\u0316", "你", "<"};
    isotile_error err;
    struct tokenizer *toy = toy_tokenizer();
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        struct buf text = {0}, back = {0};
        struct token_list tokens = {0};
        for (buf_putc(&text, '1'); text.size < 400000;)
            buf_puts(&text, units[i]);
        require_ok(tokenizer_encode(toy, text.data, text.size, NULL, 0, &tokens, &err));
        require_ok(tokenizer_decode(toy, tokens.ids, tokens.n_ids, &back, &err));
        assert_int_equal(back.size, text.size);
        if (units[i][0] != '\xcc') /* NFC reorders the marks */
            assert_memory_equal(back.data, text.data, text.size);
        free(tokens.ids);
        buf_free(&text);
        buf_free(&back);
    }
    tokenizer_destroy(toy);
}

static const struct fault {
    const char *old, *new;
    isotile_status status;
    const char *words;
} faults[] = {
    {"'BPE'", "'Unigram'", ISOTILE_ERR_UNSUPPORTED, "\"Unigram\" is not supported"},
    {"'type': 'BPE'", "'max_input_chars_per_word': 9", ISOTILE_ERR_UNSUPPORTED, "WordPiece"},
    {"'type': 'BPE'", "'dropout': 0.1", ISOTILE_ERR_UNSUPPORTED, "dropout"},
    {"'type': 'BPE'", "'end_of_word_suffix': '</w>'", ISOTILE_ERR_UNSUPPORTED, "end_of_word"},
    {"'NFC'", "'Precompiled'", ISOTILE_ERR_UNSUPPORTED, "normalizer \"Precompiled\""},
    {"'Split'", "'UnicodeScripts'", ISOTILE_ERR_UNSUPPORTED, "pre_tokenizer \"UnicodeScripts\""},
    {"'Fuse'", "'CTC'", ISOTILE_ERR_UNSUPPORTED, "decoder \"CTC\""},
    {"'first'", "'last'", ISOTILE_ERR_UNSUPPORTED, "prepend_scheme \"last\""},
    {"'stop': 0", "'stop': 1", ISOTILE_ERR_UNSUPPORTED, "decoder Strip"},
    {"[0-9]", "[[:punct:]]", ISOTILE_ERR_UNSUPPORTED, "POSIX class"},
    {"[0-9]", "\\\\X", ISOTILE_ERR_UNSUPPORTED, "\\X is not supported"},
    {"[0-9]", "(?m:.)", ISOTILE_ERR_UNSUPPORTED, "(?m is not supported"},
    {"[0-9]", "(?i:ss)", ISOTILE_ERR_UNSUPPORTED, "under (?i)"},
    {"[0-9]", "\\\\p{Klingon}", ISOTILE_ERR_UNSUPPORTED, "unknown property"},
    {"[0-9]", "[9-0]", ISOTILE_ERR_FORMAT, "range"},
    {"[0-9]", "([0-9]", ISOTILE_ERR_FORMAT, "not closed"},
    {"'model'", "'modle'", ISOTILE_ERR_FORMAT, "\"model\" is missing"},
    {"'merges'", "'marges'", ISOTILE_ERR_FORMAT, "no merges"},
    {"'merges': [", "'merges': [], 'x': [", ISOTILE_ERR_FORMAT, "no merges"},
    {"'g o'", "'g x'", ISOTILE_ERR_FORMAT, "merge 3 needs the token \"x\""},
    {"'g o'", "'o g'", ISOTILE_ERR_FORMAT, "merge 3 needs the token \"og\""},
    {"'g o'", "['g', 5]", ISOTILE_ERR_FORMAT, "merge 3 is not a pair"},
    {"'vocab': {", "'vocab': 3, 'x': {", ISOTILE_ERR_FORMAT, "vocabulary must be an object"},
    {"'t': 4", "'t': -4", ISOTILE_ERR_FORMAT, "the id of \"t\""},
    {"'t': 4", "'t': 4.5", ISOTILE_ERR_FORMAT, "the id of \"t\""},
    {"'t': 4", "'t': 99999999999999999999999", ISOTILE_ERR_FORMAT, "the id of \"t\""},
    {"'t': 4", "'t': 5", ISOTILE_ERR_FORMAT, "two tokens have the id 5"},
    {"'t': 4,", "'t': 4", ISOTILE_ERR_FORMAT, "not valid JSON"},
    {"'t': 4", "'\\ud800': 4", ISOTILE_ERR_FORMAT, "line 16"},
    {"'id': 2", "'id': 4000000000", ISOTILE_ERR_FORMAT, "the id of \"</s>\""},
    {"'ids': [1]", "'ids': [267]", ISOTILE_ERR_FORMAT, "id 267 is out of range"},
    {"'special': true", "'special': 1", ISOTILE_ERR_FORMAT, "\"special\" must be true or false"},
    {"'<unk>', 'byte_fallback': true", "'?'", ISOTILE_ERR_FORMAT, "unk_token \"?\""},
};

TEST(each_fault_gets_a_message_with_the_file_and_the_cause) {
    for (const struct fault *fault = faults; fault < faults + COUNT_OF(faults); fault++) {
        isotile_error err;
        struct tokenizer *tokenizer;
        require_error(toy_load(toy_with(fault->old, fault->new), &tokenizer, &err), fault->status,
                      fault->words);
        require(strstr(err.message, "/tokenizer.json") && !tokenizer);
    }
}

TEST(a_folder_without_a_tokenizer_says_what_it_needs) {
    isotile_error err;
    struct tokenizer *tokenizer;
    require_ok(folder_create(scratch_path("empty"), &err));
    require_error(tokenizer_from_folder(scratch_path("empty"), &tokenizer, &err),
                  ISOTILE_ERR_NOT_FOUND, "needs tokenizer.json");
}

TEST(a_randomly_damaged_file_is_refused_or_works) {
    static const char noise[] = "'\\{}[](),:^&|-*u0 9";
    uint64_t seed = 1;
    for (int round = 0; round < 1000; round++) {
        struct buf json = toy_json();
        size_t at = random_below(&seed, (size_t)(strstr(json.data, "<0x01>") - json.data));
        if (round % 10)
            json.data[at] = noise[random_below(&seed, sizeof noise - 1)];
        else
            buf_truncate(&json, at);
        isotile_error err;
        struct tokenizer *tokenizer;
        struct token_list tokens = {0};
        if (toy_load(json, &tokenizer, &err) == ISOTILE_OK)
            require_ok(tokenizer_encode(tokenizer, "to <s> 12 é", 12, NULL, ISOTILE_PARSE_SPECIAL,
                                        &tokens, &err));
        else
            require(strstr(err.message, "/tokenizer.json"));
        free(tokens.ids);
        tokenizer_destroy(tokenizer);
    }
}

static struct digest digest_of(struct buf json) {
    isotile_error err;
    struct tokenizer *tokenizer;
    struct hasher hasher;
    require_ok(toy_load(json, &tokenizer, &err));
    hasher_init(&hasher);
    tokenizer_hash(tokenizer, &hasher);
    tokenizer_destroy(tokenizer);
    return hasher_finish(&hasher);
}

TEST(the_hash_follows_meaning_and_not_spelling) {
    static const char *const changes[][2] = {
        {"'NFC'", "'NFD'"},
        {"'first'", "'always'"},
        {"0-9", "0-8"},
        {"'ids': [1]", "'ids': [2]"},
        {"'start': 1", "'start': 0"},
        {"'t o', ", ""},
        {"'special': true", "'special': true, 'rstrip': true"}};
    struct digest plain = digest_of(toy_json()),
                  respelled = digest_of(toy_with("'t o'", "['t', 'o']"));
    assert_memory_equal(plain.bytes, respelled.bytes, DIGEST_BYTES);
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        struct digest changed = digest_of(toy_with(changes[i][0], changes[i][1]));
        assert_memory_not_equal(plain.bytes, changed.bytes, DIGEST_BYTES);
    }
}

static struct tokenizer *open_vocabulary(const char *name) {
    isotile_error err;
    struct gguf *gguf;
    struct tokenizer *tokenizer;
    require_ok(gguf_open(test_data_path(name), &gguf, &err));
    require_ok(tokenizer_from_gguf(gguf, &tokenizer, &err));
    gguf_close(gguf);
    return tokenizer;
}

TEST(real_vocabularies_keep_leading_and_trailing_space) {
    struct tokenizer *gpt2 = open_vocabulary("tokenizers/ggml-vocab-gpt-2.gguf");
    require_ids(gpt2, "  two\n\n", NULL, ISOTILE_ADD_SPECIAL, 220, 734, 628);
    tokenizer_destroy(gpt2);
    struct tokenizer *llama = open_vocabulary("tokenizers/ggml-vocab-llama-spm.gguf");
    require_ids(llama, "  two\n\n", NULL, ISOTILE_ADD_SPECIAL, 1, 259, 1023, 13, 13);
    assert_int_equal(tokenizer_bos(llama), 1);
    tokenizer_destroy(llama);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_decide_on_bos_and_control_tokens),
        cmocka_unit_test(data_stops_control_tokens_but_not_merges),
        cmocka_unit_test(broken_utf8_is_refused_and_leaves_the_list_alone),
        cmocka_unit_test(decoding_skips_ids_without_a_token_and_repairs_bytes),
        cmocka_unit_test(long_runs_come_back_whole),
        cmocka_unit_test(each_fault_gets_a_message_with_the_file_and_the_cause),
        cmocka_unit_test(a_folder_without_a_tokenizer_says_what_it_needs),
        cmocka_unit_test(a_randomly_damaged_file_is_refused_or_works),
        cmocka_unit_test(the_hash_follows_meaning_and_not_spelling),
        cmocka_unit_test(real_vocabularies_keep_leading_and_trailing_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
