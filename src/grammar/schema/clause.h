/* clause: what one value must satisfy: a set of subschemas, with $ref and allOf unfolded.
 *
 * Equal sets are one clause, so merging never copies a schema and recursion comes to an end. A
 * clause that still holds an anyOf or oneOf is the union of its branches. One that holds none is
 * plain: its keywords merge, and its members and items are clauses again. */
#pragma once

#include "grammar/schema/subschema.h"

/* Validators differ on formats, and some keywords cannot be enforced. What we write must satisfy
 * them all, but two branches are disjoint only if they are so for any validator. */
enum strictness {
    SURELY,
    POSSIBLY,
    N_STRICTNESSES
};

typedef LIST_OF(struct clause *) clause_list;

/* A schema that the value must not match. */
struct exclusion {
    struct subschema *subschema;
    const struct place *owner;
    const char *keyword;
};

struct strings {
    struct dfa dfa;
    struct count_range length;
};

struct refutation {
    const struct place *place;
    const char *reason;
    const struct place *other;        /* what the reason ends in, or NULL */
    const struct place *alternatives; /* a union around the place, which has no other way out */
};

struct clause {
    word_list facts;
    bool is_plain;
    const struct place *place; /* for messages */

    /* Of a plain one. */
    LIST_OF(struct subschema *) parts;
    LIST_OF(struct exclusion) exclusions;
    struct limits limits;
    const struct subschema *listing; /* the part with the fewest values in `const` or `enum` */

    /* What has been worked out. */
    clause_list branches;
    uint32_t last_search;
    const json_t *validating;
    struct strings *strings[N_STRICTNESSES];
    struct verdict {
        enum {
            VERDICT_OPEN,
            VERDICT_UNDER_WAY,
            VERDICT_KNOWN
        } state;
        unsigned types;
        struct refutation refutation; /* why a type has no value */
    } verdicts[N_STRICTNESSES];
    struct expr *rule;
};

/* NULL is the schema that allows anything. */
struct clause *clause_at(struct schema *schema, struct place *place);
struct clause *clause_and(struct schema *schema, const struct clause *a, const struct clause *b);
struct clause *clause_without_exclusions(struct schema *schema, const struct clause *clause);

/* Of one that is not plain. The branches need not be plain either. */
clause_list clause_branches(struct schema *schema, struct clause *clause);

/* All plain clauses that the clause is the union of. */
clause_list clause_cases(struct schema *schema, struct clause *clause);

/* These are for plain clauses. */
size_t clause_n_listed(const struct clause *clause);
const json_t *clause_listed(const struct clause *clause, size_t index);
struct clause *clause_of_member(struct schema *schema, const struct clause *clause,
                                const char *key);
struct clause *clause_of_keys(struct schema *schema, const struct clause *clause);
struct clause *clause_of_item(struct schema *schema, const struct clause *clause, size_t index);
size_t clause_n_first_items(const struct clause *clause); /* those after them are all alike */

/* The DFA has no text below the least length, unless it is dfa_anything. */
const struct strings *clause_strings(struct schema *schema, struct clause *clause,
                                     enum strictness strictness);
