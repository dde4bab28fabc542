/* rules: tests a table of the checker's rules, each with a client that breaks it or keeps to it. */
#pragma once

#include "emulator/forked.h"

enum level {
    ERROR,
    WARNING
};

struct rule_case {
    const char *name;
    aclError (*client)(
        bool is_wrong); /* starts on device 0, and returns the deciding call's code */
    const char *rule;
    enum level level;
    aclError code;        /* zero: any but success */
    const char *words[5]; /* that the finding has */
};

#define CLIENT(client) #client, client

struct rule_run {
    const struct rule_case *row;
    bool is_wrong;
    const char *level; /* of the finding to expect; or NULL */
};

static inline void run_rule_client(const void *argument) {
    const struct rule_run *run = argument;
    OK(aclrtSetDevice(0));
    aclError code = run->row->client(run->is_wrong);
    if (!run->level) {
        EXPECT(run->is_wrong || code == ACL_SUCCESS);
        return;
    }
    if (strcmp(run->level, "warning") == 0)
        OK(code);
    else
        EXPECT(run->row->code ? code == run->row->code : code != ACL_SUCCESS);
    RECENT(run->row->rule);
    for (size_t i = 0; i < COUNT_OF(run->row->words) && run->row->words[i]; i++)
        RECENT(run->row->words[i]);
}

static inline void require_finding(const struct rule_case *row, const char *mode,
                                   const char *level) {
    char start[80];
    snprintf(start, sizeof start, "isotile-npu: %s [%s] ", level, row->rule);
    const char *printed = run_client(run_rule_client, &(struct rule_run){row, true, level}, mode);
    if (strncmp(printed, start, strlen(start)) != 0 || strchr(printed, '\n')[1])
        fail_msg("expected one line of '%s', but got:\n%s", start, printed);
}

static inline void test_rule(void **state) {
    const struct rule_case *row = *state;
    require_finding(row, "on", row->level == ERROR ? "error" : "warning");
    require_finding(row, "strict", "error");
    if (strcmp(row->rule, "race") != 0) /* which would then really happen */
        run_client(run_rule_client, &(struct rule_run){row, true}, "off");
    assert_string_equal(run_client(run_rule_client, &(struct rule_run){row, false}, "strict"), "");
}

static inline int test_rules(const struct rule_case *rows, size_t n_rows) {
    struct CMUnitTest *tests = calloc(n_rows, sizeof *tests);
    require(tests);
    for (size_t i = 0; i < n_rows; i++)
        tests[i] = (struct CMUnitTest){rows[i].name, test_rule, .initial_state = (void *)&rows[i]};
    int n_failed = _cmocka_run_group_tests("rules", tests, n_rows, NULL, NULL);
    free(tests);
    return n_failed;
}
