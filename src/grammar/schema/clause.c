#include "grammar/schema/clause.h"

#include <string.h>

/* A fact is one of these, and above it a subschema's number. */
enum fact_kind {
    FACT_KEYWORDS,
    FACT_ANY_OF,
    FACT_ONE_OF,
    FACT_NOT,         /* it is the value of a `not` */
    FACT_NOT_SIBLING, /* it is another branch of a oneOf */
    N_FACT_KINDS
};

static uint32_t fact(const struct subschema *subschema, enum fact_kind kind) {
    return subschema->number * N_FACT_KINDS + kind;
}

static struct subschema *subject(const struct schema *schema, uint32_t fact) {
    return schema->subschemas.items[fact / N_FACT_KINDS];
}

static bool is_union(uint32_t fact) {
    return fact % N_FACT_KINDS == FACT_ANY_OF || fact % N_FACT_KINDS == FACT_ONE_OF;
}

static void intersect_counts(struct count_range *range, struct count_range other) {
    range->low = (uint32_t)max_size(range->low, other.low);
    range->high = (uint32_t)min_size(range->high, other.high);
}

static size_t n_listed_in(const struct subschema *part) {
    return part->constant ? 1 : part->enumeration ? json_array_size(part->enumeration) : SIZE_MAX;
}

static void merge(struct schema *schema, struct clause *clause, struct subschema *part) {
    LIST_PUSH(schema->draft, clause->parts, part);
    clause->limits.types &= part->limits.types;
    number_range_intersect(&clause->limits.numbers, &part->limits.numbers);
    intersect_counts(&clause->limits.length, part->limits.length);
    intersect_counts(&clause->limits.n_items, part->limits.n_items);
    intersect_counts(&clause->limits.n_members, part->limits.n_members);
    if (n_listed_in(part) < (clause->listing ? n_listed_in(clause->listing) : SIZE_MAX))
        clause->listing = part;
}

/* Where the keyword stands that the fact comes from. */
static const struct place *owner_of(const struct schema *schema, uint32_t fact) {
    const struct place *place = subject(schema, fact)->place;
    return fact % N_FACT_KINDS == FACT_NOT           ? place->parent
           : fact % N_FACT_KINDS == FACT_NOT_SIBLING ? place->parent->parent
                                                     : place;
}

/* Sorted facts are in the order in which they were read: a schema before what it refers to. */
static struct clause *clause_of_facts(struct schema *schema, word_list facts) {
    struct draft *draft = schema->draft;
    word_list_normalize(draft, &facts);
    void **known = memo_at(draft, &schema->clauses, facts.items, facts.n * sizeof *facts.items);
    if (*known)
        return *known;
    struct clause *clause = *known = DRAFT_NEW(draft, struct clause);
    *clause = (struct clause){facts, true,
                              facts.n ? owner_of(schema, facts.items[0]) : schema->document.root,
                              .limits = no_limits};
    for (size_t i = 0; i < facts.n; i++)
        clause->is_plain &= !is_union(facts.items[i]);
    for (size_t i = 0; i < facts.n && clause->is_plain; i++) {
        struct subschema *part = subject(schema, facts.items[i]);
        const struct place *owner = owner_of(schema, facts.items[i]);
        if (facts.items[i] % N_FACT_KINDS == FACT_KEYWORDS)
            merge(schema, clause, part);
        else if (facts.items[i] % N_FACT_KINDS == FACT_NOT)
            LIST_PUSH(draft, clause->exclusions, {part, owner, "not"});
        else
            LIST_PUSH(draft, clause->exclusions, {part, owner, "oneOf"});
    }
    return clause;
}

static void add_facts(struct schema *schema, word_list *facts, const struct clause *clause) {
    for (size_t i = 0; i < clause->facts.n; i++)
        LIST_PUSH(schema->draft, *facts, clause->facts.items[i]);
}

static void add_place(struct schema *schema, word_list *facts, struct place *place) {
    if (place)
        add_facts(schema, facts, clause_at(schema, place));
}

struct clause *clause_at(struct schema *schema, struct place *place) {
    struct draft *draft = schema->draft;
    word_list facts = {0};
    struct subschema *own = place ? subschema_at(schema, place) : NULL;
    if (!own || own->clause)
        return own ? own->clause : clause_of_facts(schema, facts);
    if (own->is_making_clause || schema->depth >= GRAMMAR_MAX_NESTING) {
        if (own->is_making_clause)
            schema_refuse(schema, place, "$ref",
                          "it leads back to itself without reaching a value");
        else if (!schema->is_lenient)
            draft_fail(draft, ISOTILE_ERR_UNSUPPORTED,
                       "too large: `$ref` and `allOf` are nested more than %d deep",
                       GRAMMAR_MAX_NESTING);
        own->is_loosened = true;
        own->narrowed = TYPE_ANY;
        LIST_PUSH(draft, facts, fact(own, FACT_KEYWORDS));
        return clause_of_facts(schema, facts);
    }
    own->is_making_clause = true;
    const struct place *focus = schema->focus;
    schema->focus = place;
    schema->depth++;
    if (own->narrowed || own->limits.types != TYPE_ANY)
        LIST_PUSH(draft, facts, fact(own, FACT_KEYWORDS));
    if (own->any_of.n > 0)
        LIST_PUSH(draft, facts, fact(own, FACT_ANY_OF));
    if (own->one_of.n > 0)
        LIST_PUSH(draft, facts, fact(own, FACT_ONE_OF));
    for (size_t i = 0; i < own->all_of.n; i++)
        add_place(schema, &facts, own->all_of.items[i]);
    if (own->negated)
        LIST_PUSH(draft, facts, fact(subschema_at(schema, own->negated), FACT_NOT));
    schema->depth--;
    schema->focus = focus;
    return own->clause = clause_of_facts(schema, facts);
}

struct clause *clause_and(struct schema *schema, const struct clause *a, const struct clause *b) {
    word_list facts = {0};
    add_facts(schema, &facts, a);
    add_facts(schema, &facts, b);
    return clause_of_facts(schema, facts);
}

struct clause *clause_without_exclusions(struct schema *schema, const struct clause *clause) {
    word_list facts = {0};
    for (size_t i = 0; i < clause->facts.n; i++)
        if (clause->facts.items[i] % N_FACT_KINDS < FACT_NOT)
            LIST_PUSH(schema->draft, facts, clause->facts.items[i]);
    return clause_of_facts(schema, facts);
}

/* A branch of a oneOf excludes the others. A lenient schema takes it for an anyOf. */
clause_list clause_branches(struct schema *schema, struct clause *clause) {
    struct draft *draft = schema->draft;
    if (clause->branches.n > 0)
        return clause->branches;
    const uint32_t *split = clause->facts.items;
    while (!is_union(*split))
        split++;
    const struct subschema *owner = subject(schema, *split);
    bool is_one_of = *split % N_FACT_KINDS == FACT_ONE_OF;
    const place_list *options = is_one_of ? &owner->one_of : &owner->any_of;
    for (size_t i = 0; i < options->n; i++) {
        word_list facts = {0};
        for (size_t j = 0; j < clause->facts.n; j++)
            if (clause->facts.items[j] != *split)
                LIST_PUSH(draft, facts, clause->facts.items[j]);
        add_place(schema, &facts, options->items[i]);
        add_place(schema, &facts, is_one_of ? owner->tag : NULL);
        for (size_t j = 0; j < options->n && is_one_of && !schema->is_lenient; j++)
            if (j != i)
                LIST_PUSH(draft, facts,
                          fact(subschema_at(schema, options->items[j]), FACT_NOT_SIBLING));
        LIST_PUSH(draft, clause->branches, clause_of_facts(schema, facts));
    }
    return clause->branches;
}

clause_list clause_cases(struct schema *schema, struct clause *clause) {
    clause_list cases = {0}, stack = {0};
    uint32_t search = ++schema->n_searches;
    LIST_PUSH(schema->draft, stack, clause);
    while (stack.n > 0) {
        clause = stack.items[--stack.n];
        if (clause->last_search == search)
            continue;
        clause->last_search = search;
        clause_list branches =
            clause->is_plain ? (clause_list){0} : clause_branches(schema, clause);
        for (size_t i = branches.n; i-- > 0;)
            LIST_PUSH(schema->draft, stack, branches.items[i]);
        if (clause->is_plain && clause->limits.types)
            LIST_PUSH(schema->draft, cases, clause);
        draft_spend(schema->draft, 4 + branches.n);
    }
    return cases;
}

/* ---- Plain clauses ---- */

size_t clause_n_listed(const struct clause *clause) {
    return n_listed_in(clause->listing);
}

const json_t *clause_listed(const struct clause *clause, size_t index) {
    const struct subschema *part = clause->listing;
    return part->constant ? part->constant : json_array_get(part->enumeration, index);
}

struct clause *clause_of_member(struct schema *schema, const struct clause *clause,
                                const char *key) {
    word_list facts = {0};
    struct span text = {key, strlen(key)};
    for (size_t i = 0; i < clause->parts.n; i++) {
        const struct subschema *part = clause->parts.items[i];
        struct place *named =
            part->properties ? document_member(&schema->document, part->properties, key) : NULL;
        bool is_covered = named != NULL;
        add_place(schema, &facts, named);
        draft_spend(schema->draft, (1 + part->patterned.n) * (4 + text.n_bytes));
        for (size_t j = 0; j < part->patterned.n; j++) {
            bool matches = dfa_accepts(part->patterned.items[j].keys, text);
            add_place(schema, &facts, matches ? part->patterned.items[j].schema : NULL);
            is_covered |= matches;
        }
        add_place(schema, &facts, is_covered ? NULL : part->other_members);
    }
    return clause_of_facts(schema, facts);
}

struct clause *clause_of_keys(struct schema *schema, const struct clause *clause) {
    word_list facts = {0};
    for (size_t i = 0; i < clause->parts.n; i++)
        add_place(schema, &facts, clause->parts.items[i]->keys);
    return clause_of_facts(schema, facts);
}

struct clause *clause_of_item(struct schema *schema, const struct clause *clause, size_t index) {
    word_list facts = {0};
    draft_spend(schema->draft, 4 * clause->parts.n);
    for (size_t i = 0; i < clause->parts.n; i++) {
        const struct subschema *part = clause->parts.items[i];
        add_place(schema, &facts,
                  index < part->first_items.n ? part->first_items.items[index] : part->other_items);
    }
    return clause_of_facts(schema, facts);
}

size_t clause_n_first_items(const struct clause *clause) {
    size_t n = 0;
    for (size_t i = 0; i < clause->parts.n; i++)
        n = max_size(n, clause->parts.items[i]->first_items.n);
    return n;
}

struct narrowing {
    struct draft *draft;
    struct strings *strings;
    struct dfa dfa;
};

static void narrow_to_dfa(void *context) {
    const struct narrowing *n = context;
    n->strings->dfa = dfa_combine(n->draft, n->strings->dfa, DFA_AND, n->dfa);
}

static void narrow_to_length(void *context) {
    const struct narrowing *n = context;
    n->strings->dfa = dfa_with_length(n->draft, n->strings->dfa, n->strings->length.low, UNBOUNDED);
}

const struct strings *clause_strings(struct schema *schema, struct clause *clause,
                                     enum strictness strictness) {
    struct draft *draft = schema->draft;
    if (clause->strings[strictness])
        return clause->strings[strictness];
    struct strings *strings = DRAFT_NEW(draft, struct strings);
    *strings = (struct strings){dfa_anything, clause->limits.length};
    for (size_t i = 0; i < clause->parts.n; i++) {
        const struct subschema *part = clause->parts.items[i];
        bool has_format = strictness == SURELY && !dfa_is_anything(part->format);
        schema_attempt(
            schema, part->place, has_format ? "format" : "pattern", narrow_to_dfa,
            &(struct narrowing){draft, strings, has_format ? part->format : part->pattern});
        if (has_format)
            intersect_counts(&strings->length, (struct count_range){0, part->longest_in_format});
    }
    if (!dfa_is_anything(strings->dfa))
        schema_attempt(schema, clause->place, "minLength", narrow_to_length,
                       &(struct narrowing){draft, strings});
    return clause->strings[strictness] = strings;
}
