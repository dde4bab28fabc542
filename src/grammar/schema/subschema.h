/* subschema: the keywords of one schema object, checked and read. */
#pragma once

#include "grammar/schema/document.h"
#include "grammar/schema/numbers.h"

/* A fraction is a number that is no integer. */
enum value_types {
    TYPE_NULL = 1 << 0,
    TYPE_BOOLEAN = 1 << 1,
    TYPE_INTEGER = 1 << 2,
    TYPE_FRACTION = 1 << 3,
    TYPE_STRING = 1 << 4,
    TYPE_ARRAY = 1 << 5,
    TYPE_OBJECT = 1 << 6,
    TYPE_NUMBER = TYPE_INTEGER | TYPE_FRACTION,
    TYPE_ANY = (1 << 7) - 1
};

struct count_range {
    uint32_t low, high;
};

/* What merges by taking the narrower. */
struct limits {
    unsigned types;
    struct number_range numbers;
    struct count_range length, n_items, n_members;
};

extern const struct limits no_limits;

struct keyed_pattern {
    struct dfa keys;
    struct place *schema;
};

/* A keyword that is sound, but that no grammar can express for values of these types. */
struct obstacle {
    const char *keyword, *advice;
    unsigned types;
};

struct subschema {
    uint32_t number;
    struct place *place;
    unsigned narrowed; /* the types of which its own keywords may refuse some values */
    bool is_loosened;  /* a lenient schema has left something of it out */
    struct limits limits;
    const json_t *enumeration, *constant, *required;
    struct memo enumerated; /* the strings and integers of a long `enum` */
    bool has_indexed_enum, enumerates_reals;
    struct dfa pattern, format; /* the second has the first within it */
    uint32_t longest_in_format;
    struct place *properties, *other_members, *keys;
    LIST_OF(struct keyed_pattern) patterned;
    place_list first_items;
    struct place *other_items;
    bool has_unique_items;
    LIST_OF(struct obstacle) obstacles;

    place_list all_of, any_of, one_of; /* the first has the target of $ref too */
    struct place *negated;
    struct place *tag; /* requires the member by which `one_of` is told apart */

    struct clause *clause;
    bool is_making_clause;
};

/* A document as it is being compiled. */
struct schema {
    struct draft *draft;
    struct document document;
    bool is_lenient;      /* a keyword that is malformed or cannot be enforced is left out */
    bool is_of_arguments; /* of a function, which would not know what to do with unnamed ones */
    LIST_OF(struct subschema *) subschemas;
    struct memo clauses;
    size_t depth;
    uint32_t n_searches;
    size_t n_doubts;             /* how often a value has passed a subschema only by leniency */
    const struct place *endless; /* the first that was found to require a value of its own kind */
    const struct place *focus;   /* what is being worked on, to blame if a limit is reached */
    LIST_OF(struct clause *) unwritten;
    struct expr *gap, *comma;
    struct bare_notation *bare; /* NULL for JSON */
};

struct subschema *subschema_at(struct schema *schema, struct place *place);

/* Runs work on a keyword's behalf. If that fails, a lenient schema goes on and this returns false;
 * otherwise the failure is thrown on, with the keyword and its place. */
bool schema_attempt(struct schema *schema, const struct place *place, const char *keyword,
                    void (*work)(void *context), void *context);

/* Fails unless the schema is lenient. */
void schema_refuse(struct schema *schema, const struct place *place, const char *keyword,
                   const char *advice);

unsigned value_type(struct draft *draft, const json_t *value);
