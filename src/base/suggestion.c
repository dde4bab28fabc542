#include "base/suggestion.h"

#include <string.h>

enum {
    MAX_NAME_BYTES = 32
};

/* The fewest insertions, deletions, changes and swaps of neighbours that turn `a` into `b`. */
static size_t edit_distance(const char *a, size_t n_a, const char *b, size_t n_b) {
    size_t cost[MAX_NAME_BYTES + 1][MAX_NAME_BYTES + 1];
    for (size_t i = 0; i <= n_a; i++) {
        for (size_t j = 0; j <= n_b; j++) {
            size_t least = i + j;
            if (i && j)
                least = min_size(min_size(cost[i - 1][j], cost[i][j - 1]) + 1,
                                 cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = min_size(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    }
    return cost[n_a][n_b];
}

void suggestion_offer(struct suggestion *suggestion, const char *name) {
    size_t n_word = suggestion->n_bytes, n_name = strlen(name);
    if (n_word > MAX_NAME_BYTES || n_name > MAX_NAME_BYTES)
        return;
    size_t n_shared = min_size(n_word, n_name);
    size_t distance = edit_distance(suggestion->word, n_word, name, n_name);
    if (n_shared >= 3 && strncmp(suggestion->word, name, n_shared) == 0)
        distance = min_size(distance, 1); /* an abbreviation, however short */
    if (distance > 1 + n_shared / 5)
        return;
    if (!suggestion->best || distance < suggestion->distance) {
        suggestion->best = name;
        suggestion->rival = NULL;
        suggestion->distance = distance;
    } else if (distance == suggestion->distance) {
        suggestion->rival = name;
    }
}
