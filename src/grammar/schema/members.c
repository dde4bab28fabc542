#include "grammar/schema/members.h"

#include "base/ascii.h"
#include "grammar/schema/distinct.h"
#include "grammar/schema/keys.h"
#include "grammar/spelling.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_LOOSE = 32 /* each has a bit of the register */
};

struct layout {
    struct draft *draft;
    const struct member_syntax *syntax;
    struct roster roster;
    struct count_range count;
    struct expr **class_values; /* for each class of unnamed members: what follows its key */
    struct expr *other;         /* any unnamed member */
    struct hashed_keys *hashed; /* for each class */
    size_t n_buckets;
    expr_list distinct; /* [n - 1]: n of those that differ, and all that may follow them */
};

static struct expr *named_member(struct schema *schema, const struct member_syntax *syntax,
                                 const struct named_member *member) {
    struct draft *draft = schema->draft;
    struct span key = {member->key, strlen(member->key)};
    bool is_plain = dfa_accepts(syntax->keys, key);
    if (!is_plain && !syntax->quoted_key)
        return expr_nothing(draft);
    if (syntax->spelling == SPELLING_JSON) {
        key = spell_json_string(draft, key);
        key = (struct span){key.bytes + 1, key.n_bytes - 2};
    }
    return SEQUENCE(draft, expr_text(draft, syntax->before_key),
                    is_plain ? expr_span(draft, key) : syntax->quoted_key(schema, key),
                    expr_text(draft, syntax->after_key),
                    syntax->value(syntax->context, member->key, member->clause));
}

static void write_others(struct layout *layout) {
    struct draft *draft = layout->draft;
    const struct member_syntax *syntax = layout->syntax;
    expr_list ways = {0};
    layout->class_values =
        draft_array(draft, layout->roster.others.n, sizeof *layout->class_values);
    for (size_t i = 0; i < layout->roster.others.n; i++) {
        const struct member_class *class = &layout->roster.others.items[i];
        layout->class_values[i] = SEQUENCE(draft, expr_text(draft, syntax->after_key),
                                           syntax->value(syntax->context, NULL, class->clause));
        LIST_PUSH(draft, ways,
                  SEQUENCE(draft, dfa_expr(draft, class->keys, syntax->spelling, UNBOUNDED),
                           layout->class_values[i]));
    }
    layout->other = expr_rule(draft, SEQUENCE(draft, expr_text(draft, syntax->before_key),
                                              expr_join(draft, EXPR_CHOICE, ways.items, ways.n)));
}

/* What may follow once there are enough members. */
static struct expr *spare_others(const struct layout *layout, uint32_t n_written) {
    uint32_t most = layout->count.high == UNBOUNDED ? UNBOUNDED : layout->count.high - n_written;
    return SEQUENCE(layout->draft,
                    expr_repeat(layout->draft,
                                SEQUENCE(layout->draft, layout->syntax->between, layout->other), 0,
                                most),
                    layout->syntax->end);
}

static void hash_keys(void *context) {
    struct layout *layout = context;
    size_t n_classes = layout->roster.others.n;
    layout->hashed = draft_array(layout->draft, n_classes, sizeof *layout->hashed);
    uint32_t buckets = 0;
    for (size_t i = 0; i < n_classes; i++) {
        layout->hashed[i] = hashed_keys_of(layout->draft, layout->roster.others.items[i].keys);
        buckets |= layout->hashed[i].reachable[0];
    }
    layout->n_buckets = (size_t)__builtin_popcount(buckets);
}

/* Whether the unnamed members that `minProperties` asks for can be kept from repeating a key. */
static bool can_reach_count(struct schema *schema, struct layout *layout,
                            const struct place *place) {
    if (!schema_attempt(schema, place, "minProperties", hash_keys, layout))
        return false;
    if (layout->count.low <= roster_n_possible(schema, &layout->roster) + layout->n_buckets)
        return true;
    schema_refuse(schema, place, "minProperties",
                  draft_format(layout->draft,
                               "here it can ask for %zu more members than `properties` names",
                               layout->n_buckets));
    return false;
}

static void write_distinct(struct layout *layout) {
    struct draft *draft = layout->draft;
    size_t n_classes = layout->roster.others.n;
    struct expr *rest = expr_rule(draft, spare_others(layout, layout->count.low));
    while (layout->distinct.n < min_size(layout->count.low, layout->n_buckets)) {
        expr_list ways = {0};
        for (size_t i = 0; i < n_classes; i++)
            LIST_PUSH(
                draft, ways,
                hashed_key_expr(draft, &layout->hashed[i], layout->syntax->spelling,
                                expr_rule(draft, SEQUENCE(draft, layout->class_values[i], rest))));
        struct expr *member = SEQUENCE(draft, expr_text(draft, layout->syntax->before_key),
                                       expr_join(draft, EXPR_CHOICE, ways.items, ways.n));
        LIST_PUSH(draft, layout->distinct, expr_called_rule(draft, member));
        rest = SEQUENCE(draft, layout->syntax->between, member);
    }
}

/* At least one unnamed member, and the end. */
static struct expr *others_after(struct layout *layout, uint32_t n_written) {
    if (layout->roster.others.n == 0 || n_written >= layout->count.high)
        return expr_nothing(layout->draft);
    if (n_written + 1 >= layout->count.low)
        return SEQUENCE(layout->draft, layout->other, spare_others(layout, n_written + 1));
    if (layout->distinct.n == 0)
        write_distinct(layout);
    size_t n_needed = layout->count.low - n_written;
    return n_needed <= layout->distinct.n ? layout->distinct.items[n_needed - 1]
                                          : expr_nothing(layout->draft);
}

/* What follows a member, or the start: the next member, or the end if nothing is missing. */
static struct expr *going_on(const struct layout *layout, uint32_t n_written,
                             struct expr *next_member, bool lacks_required) {
    const struct member_syntax *syntax = layout->syntax;
    struct expr *more =
        SEQUENCE(layout->draft, n_written ? syntax->between : syntax->before_first, next_member);
    bool may_end = !lacks_required && n_written >= layout->count.low;
    return expr_rule(layout->draft, may_end ? CHOICE(layout->draft, more,
                                                     n_written ? syntax->end : syntax->end_if_empty)
                                            : more);
}

/* Any unnamed members, and optional ones that have not come yet, in any order. A model that has
 * passed over a member would otherwise have to drop it, or to misspell its key. */
static void write_loose_end(const struct layout *layout, struct expr **members,
                            struct expr **after) {
    struct draft *draft = layout->draft;
    expr_list ways = {0}, left = {0};
    for (size_t i = 0; i < layout->roster.named.n; i++) {
        if (layout->roster.named.items[i].is_required)
            continue;
        uint32_t bit = 1u << ways.n;
        struct expr *possible =
            expr_make(draft, (struct expr){EXPR_IF_POSSIBLE, .body = expr_rule(draft, members[i])});
        members[i] = SEQUENCE(draft, expr_claim(draft, bit, bit), members[i]);
        LIST_PUSH(draft, ways, members[i]);
        LIST_PUSH(draft, left, SEQUENCE(draft, expr_claim(draft, bit, 0), possible));
    }
    LIST_PUSH(draft, ways, layout->other);
    LIST_PUSH(draft, left,
              expr_make(draft, (struct expr){EXPR_IF_POSSIBLE, .body = layout->other}));
    struct expr *any_left = expr_join(draft, EXPR_CHOICE, left.items, left.n);
    after[1] = expr_rule(draft, NULL);
    struct expr *next = expr_rule(
        draft, SEQUENCE(draft, expr_join(draft, EXPR_CHOICE, ways.items, ways.n), after[1]));
    after[1]->body = CHOICE(draft, SEQUENCE(draft, any_left, layout->syntax->between, next),
                            layout->syntax->end);
    after[0] = going_on(layout, 0, next, false);
}

/* Two rules for each named member and each count of members before it, from the last to the first.
 * Counts from `top` up are all alike. */
static struct expr *in_order(struct schema *schema, struct clause *clause,
                             const struct member_syntax *syntax, struct roster roster) {
    struct draft *draft = schema->draft;
    struct layout layout = {draft, syntax, roster, clause->limits.n_members};
    size_t n_named = layout.roster.named.n, n_required = 0, end_of_required = 0;
    struct expr **members = draft_array(draft, n_named, sizeof *members);
    for (size_t i = 0; i < n_named; i++) {
        members[i] = named_member(schema, syntax, &layout.roster.named.items[i]);
        n_required += layout.roster.named.items[i].is_required;
        end_of_required = layout.roster.named.items[i].is_required ? i + 1 : end_of_required;
    }
    if (layout.count.low <= n_required)
        layout.count.low = 0;
    if (layout.roster.others.n == 0 && layout.count.high >= n_named)
        layout.count.high = UNBOUNDED;
    if (layout.roster.others.n > 0 && layout.count.low > n_required + 1 &&
        !can_reach_count(schema, &layout, clause->place))
        layout.count.low = 0;
    uint32_t top = (uint32_t)min_size(
        n_named,
        max_size(1, layout.count.high == UNBOUNDED ? layout.count.low : layout.count.high));
    write_others(&layout);
    struct expr **next_member = draft_array(draft, top + 1, sizeof *next_member);
    struct expr **after = draft_array(draft, top + 1, sizeof *after);
    bool has_loose_end = n_named > n_required && n_named - n_required <= MOST_LOOSE &&
                         layout.count.low <= 1 && layout.count.high == UNBOUNDED;
    if (has_loose_end)
        write_loose_end(&layout, members, after);
    for (uint32_t n = 0; n <= top && !has_loose_end; n++) {
        next_member[n] = n < min_size(n_required, top) ? expr_nothing(draft)
                                                       : expr_rule(draft, others_after(&layout, n));
        after[n] = going_on(&layout, n, next_member[n], false);
    }
    bool lacks_required = false;
    for (size_t i = has_loose_end ? end_of_required : n_named; i-- > 0;) {
        const struct named_member *named = &layout.roster.named.items[i];
        lacks_required |= named->is_required;
        for (uint32_t n = 0; n <= min_size(i, top); n++) {
            struct expr *with = n < layout.count.high
                                    ? SEQUENCE(draft, members[i], after[min_size(n + 1, top)])
                                    : expr_nothing(draft);
            next_member[n] =
                expr_rule(draft, named->is_required ? with : CHOICE(draft, with, next_member[n]));
            after[n] = going_on(&layout, n, next_member[n], lacks_required);
        }
    }
    return has_loose_end ? expr_called_rule(draft, after[0]) : after[0];
}

static int compare_keys(const void *a, const void *b) {
    const struct named_member *left = a, *right = b;
    int order = ascii_compare(left->key, right->key);
    return order ? order : strcmp(left->key, right->key);
}

struct expr *members_expr(struct schema *schema, struct clause *clause,
                          const struct member_syntax *syntax) {
    struct roster roster = roster_of(schema, clause, syntax->keys);
    struct expr *members = in_order(schema, clause, syntax, roster);
    bool is_sorted = true;
    for (size_t i = 1; syntax->may_be_sorted && i < roster.named.n; i++)
        is_sorted &= compare_keys(&roster.named.items[i - 1], &roster.named.items[i]) < 0;
    if (is_sorted)
        return members;
    qsort(roster.named.items, roster.named.n, sizeof *roster.named.items, compare_keys);
    return CHOICE(schema->draft, members, in_order(schema, clause, syntax, roster));
}
