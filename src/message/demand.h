/* demand: the parts of a grammar that a user wrote. Each is named in its own errors, and each must
 * match some text, which shows only once the whole has been compiled. */
#pragma once

#include "grammar/trie.h"

struct demand {
    struct expr *rule;
    const char *name, *excuse;
};

struct demands {
    struct draft *draft;
    const struct trie *trie;
    LIST_OF(struct demand) list;
};

/* Runs `work`, and puts the name before the message of its failure. */
void demands_run_named(struct demands *demands, const char *name, void (*work)(void *context),
                       void *context);

/* Gives the expression to use in this one's place. */
struct expr *demands_add(struct demands *demands, struct expr *expr, const char *name,
                         const char *excuse);
