/* The parts of the router that need no network. */
#include "route/block_set.h"
#include "route/journal.h"
#include "route/policy.h"
#include "route/roster.h"

#include "support/unit.h"

TEST(with_a_weight_of_one_the_cost_is_dynamos) {
    const struct {
        double overlap, pending, active, cost;
    } cases[] = {{8, 0, 20, 32}, {0, 0, 5, 25}, {6, 2, 6, 22}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct load load = {1, cases[i].pending, cases[i].active};
        require(policy_cost(POLICY_CACHE_AWARE, &load, 10, cases[i].overlap, 1) == cases[i].cost);
    }
}

TEST(a_block_set_has_the_blocks_that_were_used_last) {
    enum {
        N_HASHES = 40,
        CAPACITY = 13
    };
    uint64_t seed = 1, now = 0, used[N_HASHES] = {0};
    struct block_set set = {0};
    block_set_touch(&set, &seed, 1);
    assert_int_equal(block_set_match(&set, &seed, 1), 0);
    block_set_reset(&set, CAPACITY);
    for (size_t round = 0; round < 2000; round++) {
        uint64_t chain[5];
        size_t n = random_below(&seed, COUNT_OF(chain) + 1);
        for (size_t i = n; i-- > 0;)
            used[chain[i] = random_below(&seed, N_HASHES)] = ++now;
        block_set_touch(&set, chain, n);
        assert_int_equal(block_set_match(&set, chain, n), n);
        for (uint64_t hash = 0; hash < N_HASHES; hash++) {
            size_t n_newer = 0;
            for (size_t other = 0; other < N_HASHES; other++)
                n_newer += used[other] > used[hash];
            assert_int_equal(block_set_match(&set, &hash, 1), used[hash] && n_newer < CAPACITY);
        }
    }
    block_set_free(&set);
}

/* Feeds it byte by byte. */
static enum journal_state feed(struct journal *journal, const char *stream, struct buf *out) {
    struct buf received = {0};
    enum journal_state state = JOURNAL_OPEN;
    for (; *stream && state == JOURNAL_OPEN; stream++) {
        buf_putc(&received, *stream);
        state = journal_read(journal, &received, out, NULL);
    }
    buf_free(&received);
    return state;
}

TEST(a_journal_passes_each_whole_chunk_once) {
    struct journal journal;
    struct buf out = {0};
    require(journal_init(&journal, 2));
    assert_int_equal(
        feed(&journal, "id: 1 0 64 7 8\ndata: a\n\n: wait\n\nid: 1 1 64 9\ndata: b\n", &out),
        JOURNAL_OPEN);
    assert_int_equal(journal.progress[1].tokens.n_ids, 2);
    assert_int_equal(
        feed(&journal, "id: 1 0 0 7 8\ndata: a\n\nid: 1 1 64 9\ndata: b\n\nid: usage\ndata: c\n\n",
             &out),
        JOURNAL_COMPLETE);
    assert_string_equal(out.data, "data: a\n\ndata: b\n\ndata: c\n\n");
    assert_memory_equal(journal.progress[1].tokens.ids, ((int32_t[]){7, 8, 9}),
                        3 * sizeof(int32_t));
    assert_int_equal(journal.progress[1].n_cached, 64);

    const char *const broken[] = {"id: 0 1 0\ndata: gap\n\n",
                                  "id: 2 0 0\ndata: x\n\n",
                                  "id: 0 0 0\n\n",
                                  "data: {}\n\n",
                                  "\n\n",
                                  "<html>\n\n",
                                  "data: {\"error\": {\"message\": \"m\"}}\n\n"};
    for (size_t i = 0; i < COUNT_OF(broken); i++)
        assert_int_equal(feed(&journal, broken[i], &out), JOURNAL_BROKEN);
    buf_free(&out);
    const char *clients =
        "data: {\"error\":{\"message\":\"m\",\"type\":\"invalid_request_error\"}}\n\n";
    assert_int_equal(feed(&journal, clients, &out), JOURNAL_REFUSED);
    assert_int_equal(out.size, 0);
    buf_free(&out);
    journal_free(&journal);
}

TEST(addresses_are_read_as_people_write_them) {
    const char lines[] = "a:1\rPREFILL\xc2\xa0HTTP://b:2/v1/\r\n\n  # c:3\nreplica\t[::1]:4 #x\n"
                         "https://d/llm/\nhttp://a:1\nhttp://v1";
    const char *const urls[] = {"http://a:1", "http://b:2", "http://[::1]:4", "https://d/llm",
                                "http://v1"};
    struct roster roster = {0};
    isotile_error err;
    require_ok(roster_add_lines(&roster, lines, strlen(lines), "f", &err));
    assert_int_equal(roster.n_addresses, COUNT_OF(urls));
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        assert_string_equal(roster.addresses[i].url, urls[i]);
        assert_int_equal(roster.addresses[i].role, i == 1 ? ROLE_PREFILLER : ROLE_REPLICA);
    }
    const char *const wrong[] = {"\r\nreplica", "\ndecode a:1", "\nreplica a:1 b:2", "\na:x",
                                 "\nb:2"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        require_error(roster_add_lines(&roster, wrong[i], strlen(wrong[i]), "f", &err),
                      ISOTILE_ERR_INVALID, "f, line 2");
    roster_free(&roster);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_a_weight_of_one_the_cost_is_dynamos),
        cmocka_unit_test(a_block_set_has_the_blocks_that_were_used_last),
        cmocka_unit_test(a_journal_passes_each_whole_chunk_once),
        cmocka_unit_test(addresses_are_read_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
