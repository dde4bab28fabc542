/* Grammars through the public header, on a model of random weights. */
#include "api/job.h"

struct reply {
    char text[2048];
    int32_t tokens[TOY_CONTEXT];
    size_t n_tokens;
    isotile_finish finish;
};

static isotile_grammar *compile(const isotile_engine *engine, isotile_grammar_options options) {
    isotile_error err;
    isotile_grammar *grammar;
    options.size = sizeof options;
    require_ok(isotile_grammar_compile(isotile_engine_tokenizer(engine), &options, &grammar, &err));
    return grammar;
}

/* The grammar is closed at once, since the request keeps it. */
static isotile_request *open_request(isotile_engine *engine, const char *gbnf,
                                     isotile_sampling sampling) {
    isotile_error err;
    isotile_request *request;
    isotile_grammar *grammar =
        gbnf ? compile(engine, (isotile_grammar_options){.gbnf = gbnf}) : NULL;
    sampling.size = sizeof sampling;
    sampling.grammar = grammar;
    sampling.has_seed = true;
    sampling.temperature = sampling.top_p = sampling.repetition_penalty = 1;
    require_ok(isotile_request_open(engine, &(int32_t){BOS}, 1, &sampling, &request, &err));
    isotile_grammar_close(grammar);
    return request;
}

/* The first choice. */
static struct reply read_reply(isotile_request *request) {
    struct reply reply = {0};
    isotile_error err;
    while (isotile_request_wait(request, -1) != ISOTILE_REQUEST_DONE) {
        isotile_output output = {sizeof output};
        require_ok(isotile_request_next(request, &output, &err));
        if (output.choice > 0)
            continue;
        strncat(reply.text, output.text, output.n_bytes);
        reply.tokens[reply.n_tokens++] = output.token;
        reply.finish = output.finish;
    }
    isotile_request_close(request);
    return reply;
}

static struct reply generate(isotile_engine *engine, const char *gbnf, isotile_sampling sampling) {
    return read_reply(open_request(engine, gbnf, sampling));
}

TEST(a_reply_ends_where_its_grammar_does) {
    static const isotile_sampling settings[] = {
        {0}, {.max_tokens = 3}, {.ignore_eos = true}, {.min_tokens = 50}, {.keep_special = true}};
    isotile_engine *engine = toy_engine((isotile_engine_options){0});
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        struct reply reply = generate(engine, "root ::= \" é\"", settings[i]);
        assert_string_equal(reply.text, " é"); /* a text's first space would be dropped */
        assert_int_equal(reply.n_tokens, 3);
        assert_int_equal(reply.finish, ISOTILE_FINISH_STOP);
    }
    assert_int_equal(
        generate(engine, "root ::= \" é\"", (isotile_sampling){.max_tokens = 2}).finish,
        ISOTILE_FINISH_LENGTH);
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        struct reply reply = generate(engine, "root ::= \"\"", settings[i]);
        assert_string_equal(reply.text, "");
        assert_int_equal(reply.finish, ISOTILE_FINISH_STOP);
    }
    isotile_engine_close(engine);
}

TEST(an_end_token_comes_only_where_the_grammar_allows_it) {
    static const char gbnf[] = "root ::= [0-9]{4,}";
    isotile_engine *engine = toy_engine((isotile_engine_options){0});
    isotile_sampling eager = {.max_tokens = 20,
                              .bias_tokens = (int32_t[]){EOS, BOS, BYTE_0 + '7'},
                              .bias_values = (float[]){100, 100, 50},
                              .n_bias = 3};
    assert_string_equal(generate(engine, gbnf, eager).text, "7777");
    eager.min_tokens = 6;
    assert_string_equal(generate(engine, gbnf, eager).text, "777777");
    eager.ignore_eos = true;
    assert_int_equal(generate(engine, gbnf, eager).finish, ISOTILE_FINISH_LENGTH);

    /* A stop token that is also text waits too, unless the text cannot do without it. */
    eager.min_tokens = 0;
    eager.stop_tokens = (int32_t[]){BYTE_0 + '7'};
    eager.n_stop_tokens = 1;
    struct reply reply = generate(engine, gbnf, eager);
    assert_true(strlen(reply.text) == 4 && !strchr(reply.text, '7'));
    assert_string_equal(generate(engine, "root ::= \"678\"", eager).text, "6");
    isotile_engine_close(engine);
}

TEST(a_late_mask_changes_no_token) {
    isotile_engine *engine = toy_engine((isotile_engine_options){0});
    struct reply in_time = generate(engine, HARD_GRAMMAR, (isotile_sampling){.max_tokens = 40});
    assert_int_equal(idle_stats(engine).n_late_masks, 0);
    struct reply late =
        generate(engine, HARD_GRAMMAR, (isotile_sampling){.max_tokens = 40, .n_choices = 4});
    assert_true(idle_stats(engine).n_late_masks > 0);
    assert_true(late.n_tokens > 12);
    assert_memory_equal(&late, &in_time, sizeof late);
    isotile_engine_close(engine);
}

TEST(other_requests_go_on_while_masks_are_late_and_closing_does_not_wait) {
    isotile_engine *engine = toy_engine((isotile_engine_options){.n_threads = 1});
    isotile_sampling plain = {.max_tokens = 30, .ignore_eos = true};
    struct reply alone = generate(engine, NULL, plain);
    isotile_request *hard =
        open_request(engine, "root ::= root root | root root root | . | root . root",
                     (isotile_sampling){.ignore_eos = true, .n_choices = 32});
    for (isotile_engine_stats stats = {sizeof stats}; stats.n_late_masks < 32;) {
        struct reply beside = generate(engine, NULL, plain);
        assert_memory_equal(&beside, &alone, sizeof alone);
        isotile_engine_get_stats(engine, &stats);
    }
    isotile_request_close(hard);
    isotile_engine_close(engine);
}

TEST(a_matcher_follows_a_reply_and_takes_all_its_tokens_or_none) {
    static const char gbnf[] = "root ::= (\"to\" | \" go\"){9} \"!\"?";
    isotile_engine *engine = toy_engine((isotile_engine_options){0});
    struct reply reply = generate(engine, gbnf, (isotile_sampling){.ignore_eos = true});
    isotile_grammar *grammar = compile(engine, (isotile_grammar_options){.gbnf = gbnf});
    isotile_matcher *matcher;
    isotile_error err;
    require_ok(isotile_matcher_open(grammar, NULL, 0, &matcher, &err));
    isotile_grammar_close(grammar);
    require_error(isotile_matcher_accept(matcher, reply.tokens, reply.n_tokens + 1, &err),
                  ISOTILE_ERR_INVALID, "does not allow token 0");
    require_ok(isotile_matcher_accept(matcher, reply.tokens, reply.n_tokens, &err));
    assert_int_equal(isotile_matcher_get_state(matcher), ISOTILE_MATCH_FINAL);
    isotile_matcher_rollback(matcher, 1);
    assert_int_equal(isotile_matcher_get_state(matcher), ISOTILE_MATCH_COMPLETE);
    isotile_matcher_rollback(matcher, SIZE_MAX);
    uint32_t mask[(TOY_SIZE + 31) / 32];
    require_ok(isotile_matcher_mask(matcher, mask, TOY_SIZE, &err));
    assert_int_equal(mask[0], 1u << SPACE | 1u << T | 1u << TO | 1u << SPACE_GO);
    isotile_matcher_close(matcher);
    isotile_engine_close(engine);
}

TEST(options_that_make_no_grammar_are_refused) {
    static const struct {
        isotile_grammar_options options;
        const char *words;
    } cases[] = {{{0}, "give a JSON Schema"},
                 {{.regex = "a", .gbnf = "root ::= \"a\""}, "both regex and grammar"},
                 {{.n_choices = 1}, "choices: item 0"},
                 {{.regex = "a\xff"}, "column 2"},
                 {{.regex = "a", .must_call = true}, "no tools"},
                 {{.tools = "[]", .must_call = true}, "no tools"},
                 {{.tools = "[1]", .tool_format = "xml"}, "qwen-xml, hermes"}};
    isotile_engine *engine = toy_engine((isotile_engine_options){0}),
                   *other = toy_engine((isotile_engine_options){0});
    isotile_grammar *grammar;
    isotile_error err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        isotile_grammar_options options = cases[i].options;
        options.size = sizeof options;
        require_error(
            isotile_grammar_compile(isotile_engine_tokenizer(engine), &options, &grammar, &err),
            ISOTILE_ERR_INVALID, cases[i].words);
    }
    isotile_sampling sampling;
    isotile_request *request;
    isotile_sampling_init(engine, &sampling, sizeof sampling);
    sampling.grammar = grammar = compile(other, (isotile_grammar_options){.regex = "a"});
    require_error(isotile_request_open(engine, &(int32_t){BOS}, 1, &sampling, &request, &err),
                  ISOTILE_ERR_INVALID, "another tokenizer");
    isotile_grammar_close(grammar);
    isotile_engine_close(other);
    isotile_engine_close(engine);
}

TEST(flags_of_a_later_version_are_refused_with_text_and_grammars) {
    isotile_error err;
    isotile_engine *engine = toy_engine((isotile_engine_options){0});
    const isotile_tokenizer *tokenizer = isotile_engine_tokenizer(engine);
    const isotile_chat_options chat = {sizeof chat, "{{ 1 }}", .flags = UINT64_C(1) << 40};
    const isotile_grammar_options options = {sizeof options, .regex = "a", .chat = &chat};
    isotile_grammar *grammar;
    int32_t *tokens;
    size_t n;
    require_error(isotile_tokenize(tokenizer, "a", 1, 4 | ISOTILE_ADD_SPECIAL, &tokens, &n, &err),
                  ISOTILE_ERR_UNSUPPORTED, "the flags 0x4 mean nothing");
    require_error(isotile_render_chat(tokenizer, "[]", 2, &chat, NULL, NULL, &tokens, &n, &err),
                  ISOTILE_ERR_UNSUPPORTED, "the flags 0x10000000000 mean nothing");
    require_error(isotile_grammar_compile(tokenizer, &options, &grammar, &err),
                  ISOTILE_ERR_UNSUPPORTED, "the flags 0x10000000000 mean nothing");
    isotile_engine_close(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reply_ends_where_its_grammar_does),
        cmocka_unit_test(an_end_token_comes_only_where_the_grammar_allows_it),
        cmocka_unit_test(a_late_mask_changes_no_token),
        cmocka_unit_test(other_requests_go_on_while_masks_are_late_and_closing_does_not_wait),
        cmocka_unit_test(a_matcher_follows_a_reply_and_takes_all_its_tokens_or_none),
        cmocka_unit_test(options_that_make_no_grammar_are_refused),
        cmocka_unit_test(flags_of_a_later_version_are_refused_with_text_and_grammars),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
