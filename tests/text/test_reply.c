#include "text/reply.h"
#include "toy.h"

static struct tokenizer *toy;

static struct reply *begin(int32_t last_of_prompt, const char *const *stop, size_t n_stop) {
    isotile_error err;
    struct reply *reply;
    const int32_t prompt[] = {BOS, last_of_prompt};
    require_ok(reply_create(toy, prompt, COUNT_OF(prompt), &(struct reply_options){stop, n_stop},
                            &reply, &err));
    return reply;
}

static void require_text(struct buf *out, const char *expected) {
    buf_puts(out, "");
    assert_string_equal(out->data, expected);
    buf_free(out);
}

static void require_release(struct reply *reply, int32_t token, const char *expected) {
    struct buf out = {0};
    assert_false(reply_add(reply, token, &out));
    require_text(&out, expected);
}

/* Adds each byte as a token. Returns whether the reply has stopped. */
static bool feed(struct reply *reply, const char *bytes, const char *expected) {
    struct buf out = {0};
    bool has_stopped = false;
    for (; *bytes; bytes++)
        has_stopped = reply_add(reply, BYTE_0 + (uint8_t)*bytes, &out);
    require_text(&out, expected);
    return has_stopped;
}

static void require_ending(struct reply *reply, const char *expected) {
    struct buf out = {0};
    reply_finish(reply, &out);
    require_text(&out, expected);
    reply_destroy(reply);
}

TEST(a_continuation_keeps_its_space_and_a_beginning_drops_it) {
    struct reply *reply = begin(SPACE_TO, NULL, 0);
    require_release(reply, SPACE_GO, " go");
    require_ending(reply, "");
    reply = begin(BOS, NULL, 0);
    require_release(reply, SPACE_GO, "go");
    require_release(reply, SPACE_GO, " go");
    require_ending(reply, "");
}

TEST(control_tokens_and_ids_past_the_vocabulary_add_nothing) {
    struct reply *reply = begin(TO, NULL, 0);
    feed(reply, "\xc3", "");
    require_release(reply, EOS, "");
    require_release(reply, TOY_SIZE + 63, "");
    feed(reply, "\xa9", "é");
    require_ending(reply, "");
}

TEST(a_character_goes_out_once_and_whole) {
    struct reply *reply = begin(TO, NULL, 0);
    feed(reply, "\xf0\x9f\xa6", "");
    feed(reply, "\x89", "\U0001F989");
    feed(reply, "\xf0\x9f\xa6", "");
    require_ending(reply, "\uFFFD");
}

TEST(broken_bytes_are_replaced_as_soon_as_that_is_certain) {
    struct reply *reply = begin(TO, NULL, 0);
    feed(reply, "\x80", "\uFFFD");
    feed(reply, "\xe2\x82", "");
    require_release(reply, GO, "\uFFFDgo");
    require_ending(reply, "");
}

TEST(nothing_of_a_stop_string_leaks) {
    struct reply *reply = begin(TO, (const char *[]){"", "fox"}, 2);
    assert_false(feed(reply, "red fo", "red "));
    assert_true(feed(reply, "x ran", ""));
    require_ending(reply, "");
}

TEST(held_text_goes_out_when_it_is_no_stop_string_or_at_the_end) {
    struct reply *reply = begin(TO, (const char *[]){"fox"}, 1);
    assert_false(feed(reply, "fofo", "fo"));
    require_ending(reply, "fo");
}

TEST(held_text_goes_out_before_a_control_token) {
    struct reply *reply = begin(TO, (const char *[]){"fox"}, 1);
    assert_false(feed(reply, "fo", ""));
    require_release(reply, BOS, "fo");
    assert_false(feed(reply, "x", "x"));
    require_ending(reply, "");
}

TEST(a_stop_string_may_end_inside_a_token) {
    struct reply *reply = begin(TO, (const char *[]){"o g"}, 1);
    struct buf out = {0};
    require_release(reply, SPACE_TO, " t");
    assert_true(reply_add(reply, SPACE_GO, &out));
    require_text(&out, "");
    require_ending(reply, "");
}

TEST(a_broken_stop_string_is_refused) {
    isotile_error err;
    struct reply *reply;
    require_error(reply_create(toy, NULL, 0, &(struct reply_options){(const char *[]){"\xc3"}, 1},
                               &reply, &err),
                  ISOTILE_ERR_INVALID, "not valid UTF-8");
}

static void random_word(uint64_t *seed, char *word, size_t n_bytes) {
    for (size_t i = 0; i < n_bytes; i++)
        word[i] = "ab"[random_below(seed, 2)];
    word[n_bytes] = '\0';
}

/* Cuts the text before the stop string that is completed first; of two, the longer. */
static bool cut_at_stop(char *text, const char *const *stop, size_t n_stop) {
    size_t best_start = SIZE_MAX, best_end = SIZE_MAX;
    for (size_t i = 0; i < n_stop; i++) {
        const char *found = strstr(text, stop[i]);
        if (!found)
            continue;
        size_t start = (size_t)(found - text), end = start + strlen(stop[i]);
        if (end < best_end || (end == best_end && start < best_start)) {
            best_start = start;
            best_end = end;
        }
    }
    if (best_start != SIZE_MAX)
        text[best_start] = '\0';
    return best_start != SIZE_MAX;
}

TEST(overlapping_stop_strings_agree_with_a_plain_search) {
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        char text[41], first[9], second[9];
        const char *stop[] = {first, second};
        random_word(&seed, text, sizeof text - 1);
        random_word(&seed, first, 1 + random_below(&seed, sizeof first - 1));
        random_word(&seed, second, sizeof second - 1);
        struct reply *reply = begin(TO, stop, COUNT_OF(stop));
        struct buf out = {0};
        bool has_stopped = false;
        for (const char *byte = text; *byte && !has_stopped; byte++)
            has_stopped = reply_add(reply, BYTE_0 + *byte, &out);
        reply_finish(reply, &out);
        assert_int_equal(has_stopped, cut_at_stop(text, stop, COUNT_OF(stop)));
        require_text(&out, text);
        reply_destroy(reply);
    }
}

/* Searching or moving the held text for each token would not finish. */
TEST(a_long_near_miss_is_held_back_exactly) {
    enum {
        N_HELD = 300000
    };
    struct buf stop = {0}, out = {0};
    while (stop.size < N_HELD)
        buf_putc(&stop, 't');
    buf_putc(&stop, 'o');
    struct reply *reply = begin(TO, (const char *[]){stop.data}, 1);
    for (size_t i = 0; i < 3 * (size_t)N_HELD; i++)
        require(!reply_add(reply, T, &out));
    assert_true(reply_add(reply, O, &out));
    assert_int_equal(out.size, 2 * N_HELD);
    buf_free(&stop);
    buf_free(&out);
    reply_destroy(reply);
}

static int set_up(void **state __attribute__((unused))) {
    toy = toy_tokenizer();
    return 0;
}

static int tear_down(void **state __attribute__((unused))) {
    tokenizer_destroy(toy);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_continuation_keeps_its_space_and_a_beginning_drops_it),
        cmocka_unit_test(control_tokens_and_ids_past_the_vocabulary_add_nothing),
        cmocka_unit_test(a_character_goes_out_once_and_whole),
        cmocka_unit_test(broken_bytes_are_replaced_as_soon_as_that_is_certain),
        cmocka_unit_test(nothing_of_a_stop_string_leaks),
        cmocka_unit_test(held_text_goes_out_when_it_is_no_stop_string_or_at_the_end),
        cmocka_unit_test(held_text_goes_out_before_a_control_token),
        cmocka_unit_test(a_stop_string_may_end_inside_a_token),
        cmocka_unit_test(a_broken_stop_string_is_refused),
        cmocka_unit_test(overlapping_stop_strings_agree_with_a_plain_search),
        cmocka_unit_test(a_long_near_miss_is_held_back_exactly),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
