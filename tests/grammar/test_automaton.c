/* Random context-free grammars over two letters, against the sets of all their short texts, which
 * are worked out here by iterating the rules' equations. */
#include "grammar/kit.h"

enum {
    LONGEST = 6,
    N_TEXTS = 2 << LONGEST, /* a text's number is a one, and then a bit for each letter */
    N_RULES = 3,
    MOST_NODES = 200
};

struct language {
    bool whole[N_TEXTS], begins[N_TEXTS]; /* `begins` also counts the texts that are longer */
};

struct node {
    enum {
        LETTER,
        RULE,
        BOTH,
        EITHER,
        REPEAT
    } kind;
    size_t left, right; /* nodes; or a letter, where 2 is none; or a rule */
    size_t low, high;
};

struct sample {
    struct node nodes[MOST_NODES];
    size_t n_nodes, bodies[N_RULES];
    struct language rules[N_RULES];
    struct buf text;
    uint64_t seed;
};

static size_t invent(struct sample *sample, size_t depth) {
    static const size_t counts[][2] = {{0, 1}, {0, 99}, {1, 99}, {2, 2},
                                       {2, 3}, {0, 3},  {3, 99}, {1, 50}};
    struct node node = {random_below(&sample->seed, depth ? 5 : 2), random_below(&sample->seed, 3)};
    struct buf *text = &sample->text;
    if (node.kind == LETTER || node.kind == RULE) {
        buf_puts(text, (const char *[]){"\"a\"", "[b]", "\"\"", "root", "one",
                                        "two"}[3 * node.kind + node.left]);
    } else {
        const size_t *count = counts[random_below(&sample->seed, COUNT_OF(counts))];
        buf_putc(text, '(');
        node.left = invent(sample, depth - 1);
        buf_puts(text, node.kind == EITHER ? " | " : " ");
        node.right = node.kind == REPEAT ? 0 : invent(sample, depth - 1);
        buf_putc(text, ')');
        node.low = count[0];
        node.high = count[1];
        if (node.kind == REPEAT)
            buf_printf(text, node.high == 99 ? "{%zu,}" : "{%zu,%zu}", node.low, node.high);
    }
    sample->nodes[sample->n_nodes] = node;
    return sample->n_nodes++;
}

static struct language concatenate(const struct language *a, const struct language *b) {
    struct language both = {0};
    for (size_t text = 1; text < N_TEXTS && b->begins[1]; text++) {
        both.begins[text] = a->begins[text];
        for (size_t n = 0; text >> n; n++) {
            size_t tail = (size_t)1 << n | (text & (((size_t)1 << n) - 1));
            both.whole[text] |= a->whole[text >> n] && b->whole[tail];
            both.begins[text] |= a->whole[text >> n] && b->begins[tail];
        }
    }
    return both;
}

static void unite(struct language *a, const struct language *b) {
    for (size_t text = 0; text < N_TEXTS; text++) {
        a->whole[text] |= b->whole[text];
        a->begins[text] |= b->begins[text];
    }
}

static struct language evaluate(const struct sample *sample, size_t index) {
    const struct node *node = &sample->nodes[index];
    struct language result = {0}, power = {{[1] = true}, {[1] = true}};
    if (node->kind == RULE)
        return sample->rules[node->left];
    if (node->kind == LETTER) {
        size_t text = node->left == 2 ? 1 : 2 + node->left;
        result.whole[text] = result.begins[text] = result.begins[1] = true;
        return result;
    }
    struct language left = evaluate(sample, node->left);
    for (size_t n = 0; node->kind == REPEAT && n <= min_size(node->high, LONGEST + 3); n++) {
        if (n >= node->low)
            unite(&result, &power);
        power = concatenate(&power, &left);
    }
    if (node->kind == REPEAT)
        return result;
    result = evaluate(sample, node->right);
    if (node->kind == BOTH)
        return concatenate(&left, &result);
    unite(&result, &left);
    return result;
}

static void solve(struct sample *sample) {
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (size_t rule = 0; rule < N_RULES; rule++) {
            struct language next = evaluate(sample, sample->bodies[rule]);
            has_grown |= memcmp(&next, &sample->rules[rule], sizeof next) != 0;
            sample->rules[rule] = next;
        }
    }
}

static void compare(const struct sample *sample, struct cursor *cursor, size_t text) {
    const struct language *language = &sample->rules[0];
    bool is_right = language->whole[text] == (cursor_match(cursor) != ISOTILE_MATCH_PARTIAL);
    for (size_t letter = 0; letter < 2 && 2 * text < N_TEXTS; letter++) {
        bool fits = cursor_accept(cursor, (int32_t)('a' + letter), NULL) == ISOTILE_OK;
        is_right &= fits == language->begins[2 * text + letter];
        if (fits)
            compare(sample, cursor, 2 * text + letter);
        cursor_rollback(cursor, fits);
    }
    if (!is_right)
        unit_fail(__FILE__, __LINE__, sample->text.data);
}

TEST(a_text_can_be_begun_just_if_it_can_be_finished) {
    struct kit kit = kit_open();
    size_t n_empty = 0;
    for (uint64_t seed = 0; seed < 1500; seed++) {
        struct sample sample = {.seed = seed};
        for (size_t rule = 0; rule < N_RULES; rule++) {
            buf_printf(&sample.text, "%s ::= ", (const char *[]){"root", "\none", "\ntwo"}[rule]);
            sample.bodies[rule] = invent(&sample, 1 + seed % 4);
        }
        solve(&sample);
        struct grammar_start start = kit_compile(&kit, sample.text.data);
        assert_int_equal(start.entry != PC_FAIL, sample.rules[0].begins[1]);
        n_empty += start.entry == PC_FAIL;
        struct cursor *cursor = kit_cursor(start);
        compare(&sample, cursor, 1);
        cursor_destroy(cursor);
        grammar_release(start.grammar);
        buf_free(&sample.text);
    }
    assert_true(n_empty > 50 && n_empty < 750);
    kit_close(&kit);
}

TEST(a_count_is_exact_however_large) {
    struct kit kit = kit_open();
    struct grammar_start start = kit_compile(&kit, "(a{300}b){2,3}");
    struct cursor *cursor = kit_cursor(start);
    for (size_t round = 0; round < 3; round++) {
        for (size_t i = 0; i <= 300; i++) {
            require(cursor_accept(cursor, i < 300 ? 'b' : 'a', NULL) == ISOTILE_ERR_INVALID);
            require(cursor_accept(cursor, i < 300 ? 'a' : 'b', NULL) == ISOTILE_OK);
        }
        assert_int_equal(cursor_match(cursor), round);
    }
    cursor_destroy(cursor);
    grammar_release(start.grammar);
    kit_close(&kit);
}

TEST(a_reply_with_too_many_readings_fails_with_its_cause) {
    struct kit kit = kit_open();
    struct grammar_start start = kit_compile(&kit, "[ab]*a[ab]{1000000}");
    struct cursor *cursor = kit_cursor(start);
    isotile_error err;
    for (size_t i = 0; i < 1000000 && cursor_accept(cursor, 'a', &err) == ISOTILE_OK; i++)
        continue;
    require_error(cursor_accept(cursor, 'a', &err), ISOTILE_ERR_UNSUPPORTED, "less ambiguous");
    assert_int_equal(cursor_match(cursor), ISOTILE_MATCH_PARTIAL);
    cursor_destroy(cursor);
    grammar_release(start.grammar);
    kit_close(&kit);
}

TEST(one_step_with_too_many_readings_is_no_lack_of_memory) {
    struct kit kit = kit_open();
    struct buf text = {0};
    buf_puts(&text, "root ::= \"x\" (\"y\"");
    for (int i = 0; i < 600; i++)
        buf_printf(&text, " | r%d \"y\"", i);
    buf_puts(&text, ")\nnumber ::= \"z\"");
    for (int i = 0; i < 2000; i++)
        buf_printf(&text, " | \"%d\"", i);
    for (int i = 0; i < 600; i++)
        buf_printf(&text, "\nr%d ::= number", i);
    struct grammar_start start = kit_compile(&kit, text.data);
    struct cursor *cursor = kit_cursor(start);
    isotile_error err;
    require_error(cursor_accept(cursor, 'x', &err), ISOTILE_ERR_UNSUPPORTED, "less ambiguous");
    cursor_destroy(cursor);
    grammar_release(start.grammar);
    buf_free(&text);
    kit_close(&kit);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_text_can_be_begun_just_if_it_can_be_finished),
        cmocka_unit_test(a_count_is_exact_however_large),
        cmocka_unit_test(a_reply_with_too_many_readings_fails_with_its_cause),
        cmocka_unit_test(one_step_with_too_many_readings_is_no_lack_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
