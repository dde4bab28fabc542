/* `isotile` over allocator.c. Without arguments it takes orders from the socket that is its
 * standard input, so that a sweep needs no process for each trial.
 *
 * An order is words that each end with NUL: a command line, or one of the calls of calls.h. The
 * answer is a status, and then a digest of the result or the error's message. */
#include "faults/calls.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_ORDER_BYTES = 1 << 16,
    MOST_WORDS = 64
};

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __real_main(int argc, char **argv), __wrap_main(int argc, char **argv);

static int obey(int n_words, char **words, isotile_error *answer) {
    if (strcmp(words[0], "isotile") == 0)
        return __real_main(n_words, words);
    struct hasher result;
    hasher_init(&result);
    isotile_status status = calls_make(words, &result, answer);
    if (status == ISOTILE_OK)
        hex_encode(hasher_finish(&result).bytes, DIGEST_BYTES, answer->message);
    return (int)status;
}

int __wrap_main(int argc, char **argv) {
    if (argc > 1)
        return __real_main(argc, argv);
    static char order[MOST_ORDER_BYTES];
    for (ssize_t n_bytes; (n_bytes = read(STDIN_FILENO, order, sizeof order)) > 0;) {
        char *words[MOST_WORDS + 1] = {order};
        int n_words = 0;
        for (char *at = order; at < order + n_bytes && n_words < MOST_WORDS; at += strlen(at) + 1)
            words[n_words++] = at;
        isotile_error answer = {0};
        int status = obey(n_words, words, &answer);
        char line[sizeof answer.message + 16];
        int length = snprintf(line, sizeof line, "%d %s", status, answer.message);
        if (write(STDIN_FILENO, line, (size_t)length) != length)
            return 1;
    }
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
