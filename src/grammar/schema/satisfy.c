#include "grammar/schema/satisfy.h"

#include "base/utf8.h"
#include "grammar/schema/distinct.h"
#include "grammar/schema/keys.h"
#include "grammar/schema/validate.h"

#include <string.h>

static bool refute(struct clause *clause, enum strictness strictness, const char *reason) {
    clause->verdicts[strictness].refutation = (struct refutation){clause->place, reason};
    return false;
}

static bool has_value(struct schema *schema, struct clause *whole, struct clause *part,
                      enum strictness strictness) {
    if (satisfying_types(schema, part, strictness))
        return true;
    whole->verdicts[strictness].refutation = part->verdicts[strictness].refutation;
    return false;
}

/* For a clause without cases: the first way through it ends in types that clash, or in a loop. */
static struct refutation clash_of_types(struct schema *schema, struct clause *clause) {
    const struct place *start = clause->place;
    for (size_t n = 0; !clause->is_plain && n < GRAMMAR_MAX_NESTING; n++)
        clause = clause_branches(schema, clause).items[0];
    unsigned types = TYPE_ANY;
    const struct place *narrower = NULL;
    for (size_t i = 0; i < clause->parts.n; i++) {
        const struct subschema *part = clause->parts.items[i];
        if (!part->limits.types)
            return (struct refutation){part->place, json_is_false(part->place->json)
                                                        ? "it is `false`"
                                                        : "its `type` is an empty list"};
        if (!(types & part->limits.types) && json_is_true(part->place->json))
            return (struct refutation){narrower, "its `type` must allow an object"};
        if (!(types & part->limits.types))
            return (struct refutation){narrower, "its `type` clashes with that at ", part->place};
        narrower = types & ~part->limits.types ? part->place : narrower;
        types &= part->limits.types;
    }
    return (struct refutation){start, "through `$ref`, it leads only back to itself"};
}

/* The types of which the clause certainly takes every value. */
static unsigned whole_types(struct schema *schema, struct clause *clause) {
    clause_list cases = clause_cases(schema, clause);
    unsigned whole = 0;
    for (size_t i = 0; i < cases.n; i++) {
        unsigned types = cases.items[i]->exclusions.n ? 0 : cases.items[i]->limits.types;
        draft_spend(schema->draft, 2 * cases.items[i]->parts.n);
        for (size_t j = 0; j < cases.items[i]->parts.n; j++)
            types &= ~cases.items[i]->parts.items[j]->narrowed;
        whole |= types;
    }
    return whole;
}

struct number_search {
    struct draft *draft;
    const struct number_range *range;
    unsigned types;
};

static void search_numbers(void *context) {
    struct number_search *search = context;
    if (number_dfa(search->draft, search->range, !(search->types & TYPE_FRACTION)).n_states == 0)
        search->types = 0;
}

static unsigned number_types(struct schema *schema, struct clause *clause, unsigned types,
                             enum strictness strictness) {
    const struct number_range *range = &clause->limits.numbers;
    bool has_integer = number_bounds_allow_integer(schema->draft, range);
    if (!has_integer)
        types &= ~(unsigned)TYPE_INTEGER;
    if (!number_bounds_allow_fraction(range) ||
        (range->multiple && range->multiple % STEPS_PER_UNIT == 0))
        types &= ~(unsigned)TYPE_FRACTION;
    /* Close bounds may have no multiple between them, or no double. */
    struct number_search search = {schema->draft, range, types};
    if (types && strictness == SURELY && (range->multiple || !has_integer) && range->low.is_set &&
        range->high.is_set)
        schema_attempt(schema, clause->place, range->multiple ? "multipleOf" : "minimum",
                       search_numbers, &search);
    if (!search.types)
        refute(
            clause, strictness,
            range->multiple
                ? "no number of its `type` and `multipleOf` is between its `minimum` and `maximum`"
                : "no number of its `type` is between its `minimum` and `maximum`");
    return search.types;
}

static bool has_string(struct schema *schema, struct clause *clause, enum strictness strictness) {
    const struct strings *strings = clause_strings(schema, clause, strictness);
    if (clause->limits.length.low > clause->limits.length.high)
        return refute(clause, strictness, "its `minLength` is above its `maxLength`");
    return (strings->dfa.n_states > 0 && strings->length.low <= strings->length.high &&
            strings->dfa.states->shortest <= strings->length.high) ||
           refute(clause, strictness,
                  "no string has its `pattern`, `format`, `minLength` and `maxLength`");
}

static bool has_array(struct schema *schema, struct clause *clause, enum strictness strictness) {
    struct count_range count = clause->limits.n_items;
    if (count.low > count.high)
        return refute(clause, strictness, "its `minItems` is above its `maxItems`");
    for (size_t i = 0; i < min_size(count.low, clause_n_first_items(clause) + 1); i++)
        if (!has_value(schema, clause, clause_of_item(schema, clause, i), strictness))
            return false;
    return true;
}

static bool has_member(struct schema *schema, struct clause *clause, const json_t *name,
                       enum strictness strictness) {
    struct clause *keys = clause_of_keys(schema, clause);
    struct clause *member = clause_of_member(schema, clause, json_string_value(name));
    bool is_barred = keys->facts.n > 0 && !validate(schema, keys, name, strictness);
    for (size_t i = 0; i < member->parts.n; i++)
        is_barred |= json_is_false(member->parts.items[i]->place->json);
    if (!is_barred)
        return has_value(schema, clause, member, strictness);
    const char *key = json_string_value(name);
    return strictness == SURELY &&
           refute(clause, strictness,
                  draft_format(schema->draft,
                               "\"%.*s\" is `required`, but is not allowed as a member",
                               (int)utf8_valid_length(key, min_size(strlen(key), 80)), key));
}

static bool has_enough_keys(struct schema *schema, struct clause *clause) {
    struct roster roster = roster_of(schema, clause, dfa_anything);
    size_t n_others = 0;
    for (size_t i = 0; i < roster.others.n; i++)
        n_others += dfa_count_texts(schema->draft, roster.others.items[i].keys, KEY_BUCKETS);
    return n_others >= KEY_BUCKETS ||
           roster_n_possible(schema, &roster) + n_others >= clause->limits.n_members.low;
}

static bool has_object(struct schema *schema, struct clause *clause, enum strictness strictness) {
    struct count_range count = clause->limits.n_members;
    if (count.low > count.high)
        return refute(clause, strictness, "its `minProperties` is above its `maxProperties`");
    struct memo names = {0};
    for (size_t i = 0; i < clause->parts.n; i++) {
        const struct subschema *part = clause->parts.items[i];
        for (size_t j = 0; j < json_array_size(part->required); j++) {
            const json_t *name = json_array_get(part->required, j);
            if (!has_member(schema, clause, name, strictness))
                return false;
            if (count.high != UNBOUNDED)
                memo_at(schema->draft, &names, json_string_value(name), json_string_length(name));
        }
        if (json_is_false(part->other_members ? part->other_members->json : NULL) &&
            !part->patterned.n &&
            count.low > json_object_size(part->properties ? part->properties->json : NULL))
            return refute(clause, strictness, "its `minProperties` is more than it allows");
    }
    if (strictness == SURELY && count.low > 0 && !has_enough_keys(schema, clause))
        return refute(clause, strictness, "its `minProperties` is more than it allows");
    return names.values.n <= count.high ||
           refute(clause, strictness, "it has more `required` members than its `maxProperties`");
}

static unsigned listed_types(struct schema *schema, struct clause *clause,
                             enum strictness strictness) {
    unsigned types = 0;
    for (size_t i = 0; i < clause_n_listed(clause); i++) {
        unsigned type = value_type(schema->draft, clause_listed(clause, i));
        if (!(types & type) && validate_listed(schema, clause, i, strictness))
            types |= type;
    }
    refute(clause, strictness,
           clause->listing->constant ? "its `const` does not fit the rest of it"
                                     : "its `enum` has no value that fits the rest of it");
    return types;
}

static unsigned plain_types(struct schema *schema, struct clause *clause,
                            enum strictness strictness) {
    if (clause->listing)
        return listed_types(schema, clause, strictness);
    unsigned types = clause->limits.types;
    for (size_t i = 0; i < clause->exclusions.n; i++)
        types &=
            ~whole_types(schema, clause_at(schema, clause->exclusions.items[i].subschema->place));
    if (clause->exclusions.n > 0) {
        if ((types & TYPE_NULL) && !validate(schema, clause, json_null(), strictness))
            types &= ~(unsigned)TYPE_NULL;
        if ((types & TYPE_BOOLEAN) && !validate(schema, clause, json_true(), strictness) &&
            !validate(schema, clause, json_false(), strictness))
            types &= ~(unsigned)TYPE_BOOLEAN;
        const struct exclusion *last = &clause->exclusions.items[clause->exclusions.n - 1];
        clause->verdicts[strictness].refutation = (struct refutation){
            last->owner, strcmp(last->keyword, "not") == 0
                             ? "its `not` leaves no value"
                             : "each value that fits a branch of its `oneOf` fits another too"};
    }
    if (types & TYPE_NUMBER)
        types = (types & ~(unsigned)TYPE_NUMBER) |
                number_types(schema, clause, types & TYPE_NUMBER, strictness);
    if ((types & TYPE_STRING) && !has_string(schema, clause, strictness))
        types &= ~(unsigned)TYPE_STRING;
    if ((types & TYPE_ARRAY) && !has_array(schema, clause, strictness))
        types &= ~(unsigned)TYPE_ARRAY;
    if ((types & TYPE_OBJECT) && !has_object(schema, clause, strictness))
        types &= ~(unsigned)TYPE_OBJECT;
    return types;
}

/* Recursion is given the benefit of the doubt. The program is pruned of what never ends. */
unsigned satisfying_types(struct schema *schema, struct clause *clause,
                          enum strictness strictness) {
    struct verdict *verdict = &clause->verdicts[strictness];
    if (verdict->state == VERDICT_KNOWN)
        return verdict->types;
    if (verdict->state == VERDICT_UNDER_WAY && !schema->endless)
        schema->endless = clause->place;
    if (clause->limits.types &&
        (verdict->state == VERDICT_UNDER_WAY || schema->depth >= GRAMMAR_MAX_NESTING / 2))
        return clause->limits.types;
    verdict->state = VERDICT_UNDER_WAY;
    const struct place *focus = schema->focus;
    schema->focus = clause->place;
    schema->depth++;
    clause_list cases = clause_cases(schema, clause);
    unsigned types = 0;
    for (size_t i = 0; i < cases.n; i++)
        types |= clause->is_plain ? plain_types(schema, clause, strictness)
                                  : satisfying_types(schema, cases.items[i], strictness);
    if (!types)
        verdict->refutation = cases.n ? cases.items[0]->verdicts[strictness].refutation
                                      : clash_of_types(schema, clause);
    if (!types && !clause->is_plain && clause_branches(schema, clause).n > 1)
        verdict->refutation.alternatives = clause->place;
    schema->depth--;
    schema->focus = focus;
    verdict->state = VERDICT_KNOWN;
    return verdict->types = types;
}

unsigned writable_types(struct schema *schema, struct clause *clause) {
    unsigned types =
        satisfying_types(schema, clause, SURELY) & ~(unsigned)(TYPE_NULL | TYPE_BOOLEAN);
    refuse_obstacles(schema, clause, types);
    for (size_t i = 0; i < clause->parts.n; i++)
        if ((types & TYPE_ARRAY) && clause->parts.items[i]->has_unique_items &&
            clause->limits.n_items.high > 1)
            schema_refuse(schema, clause->parts.items[i]->place, "uniqueItems", NULL);
    struct clause *rest = clause->exclusions.n ? clause_without_exclusions(schema, clause) : NULL;
    /* Fractions are written together with the integers. */
    unsigned written = types & TYPE_FRACTION ? types | TYPE_INTEGER : types;
    for (size_t i = 0; i < clause->exclusions.n && written; i++) {
        const struct exclusion *exclusion = &clause->exclusions.items[i];
        struct clause *both =
            clause_and(schema, rest, clause_at(schema, exclusion->subschema->place));
        if (satisfying_types(schema, both, POSSIBLY) & written)
            schema_refuse(
                schema, exclusion->owner, exclusion->keyword,
                strcmp(exclusion->keyword, "not") == 0
                    ? "it can only rule out whole types, or values of an `enum`"
                    : "a value could match two of its branches; use `anyOf`, or tell them "
                      "apart by `type` or by a required `const`");
    }
    return types;
}
