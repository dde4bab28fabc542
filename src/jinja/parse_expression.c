/* The grammar of expressions, from the tightest binding to the loosest. */
#include "jinja/builtin.h"
#include "jinja/parser.h"
#include "jinja/str.h"

static struct node *node_on(struct parser *parser, enum node_kind kind, struct node *subject) {
    struct node *node = jparse_node(parser, kind);
    node->subject = subject;
    return node;
}

static struct node *constant(struct parser *parser, struct value value) {
    struct node *node = jparse_node(parser, NODE_CONSTANT);
    node->value = value;
    return node;
}

/* ---- Operands ---- */

unsigned jparse_use_of(struct value name) {
    return jstr_is(name, "varargs")  ? USES_VARARGS
           : jstr_is(name, "kwargs") ? USES_KWARGS
           : jstr_is(name, "caller") ? USES_CALLER
                                     : 0;
}

static struct node *parse_word(struct parser *parser) {
    static const struct {
        const char *name;
        struct value constant;
    } words[] = {
        {"true", {.kind = KIND_BOOL, .integer = 1}},
        {"True", {.kind = KIND_BOOL, .integer = 1}},
        {"false", {.kind = KIND_BOOL}},
        {"False", {.kind = KIND_BOOL}},
        {"none", {.kind = KIND_NONE}},
        {"None", {.kind = KIND_NONE}},
    };
    struct node *node = jparse_node(parser, NODE_NAME);
    node->value = jparse_name(parser);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (jstr_is(node->value, words[i].name))
            return constant(parser, words[i].constant);
    parser->uses |= jparse_use_of(node->value);
    return node;
}

static struct node *parse_collection(struct parser *parser, enum node_kind kind,
                                     const char *closer) {
    struct node *node = jparse_node(parser, kind), **end = &node->items;
    while (jparse_more(parser, closer, !node->items)) {
        end = jparse_link(end, jparse_expression(parser));
        if (kind == NODE_DICT) {
            jparse_expect(parser, ":");
            end = jparse_link(end, jparse_expression(parser));
        }
    }
    return node;
}

static struct node *parse_primary(struct parser *parser) {
    if (parser->token->kind == TOKEN_NAME)
        return parse_word(parser);
    if (parser->token->kind == TOKEN_NUMBER)
        return constant(parser, jparse_take(parser)->value);
    if (parser->token->kind == TOKEN_STRING) {
        struct node *node = constant(parser, jv_empty(KIND_STRING));
        while (parser->token->kind == TOKEN_STRING)
            jstr_append(parser->run, &node->value, jparse_take(parser)->value);
        return node;
    }
    if (jparse_accept(parser, "["))
        return parse_collection(parser, NODE_LIST, "]");
    if (jparse_accept(parser, "{"))
        return parse_collection(parser, NODE_DICT, "}");
    if (!jparse_accept(parser, "("))
        jparse_fail(parser, "an expression");
    struct node *node = jparse_sees(parser, ")") ? jparse_node(parser, NODE_TUPLE)
                                                 : jparse_tuple(parser, jparse_expression);
    jparse_expect(parser, ")");
    return node;
}

/* ---- What follows an operand ---- */

static struct node *parse_argument(struct parser *parser) {
    const struct token *after = parser->token->next;
    struct node *node;
    if (jparse_accept(parser, "*")) {
        node = jparse_node(parser, NODE_SPREAD);
    } else if (jparse_accept(parser, "**")) {
        node = jparse_node(parser, NODE_SPREAD_DICT);
    } else if (after->kind == TOKEN_SYMBOL && jstr_is(after->spelling, "=")) {
        node = jparse_node(parser, NODE_NAMED);
        node->value = jparse_name(parser);
        jparse_take(parser);
    } else {
        return jparse_expression(parser);
    }
    node->operand = jparse_expression(parser);
    return node;
}

/* Begins after the opening parenthesis. */
static struct node *parse_arguments(struct parser *parser, struct node *node) {
    for (struct node **end = &node->items; jparse_more(parser, ")", !node->items);)
        end = jparse_link(end, parse_argument(parser));
    return node;
}

static struct node *parse_bound(struct parser *parser) {
    bool is_omitted = jparse_sees(parser, ":") || jparse_sees(parser, "]");
    return is_omitted ? constant(parser, jv_empty(KIND_NONE)) : jparse_expression(parser);
}

static struct node *parse_brackets(struct parser *parser, struct node *subject) {
    struct node *node = node_on(parser, NODE_SUBSCRIPT, subject);
    struct node *first =
        jparse_sees(parser, ":") ? parse_bound(parser) : jparse_tuple(parser, jparse_expression);
    if (jparse_accept(parser, ":")) {
        node->kind = NODE_SLICE;
        node->items = first;
        first->next = parse_bound(parser);
        jparse_accept(parser, ":");
        first->next->next = parse_bound(parser);
    } else {
        node->operand = first;
    }
    jparse_expect(parser, "]");
    return node;
}

static struct node *parse_dot(struct parser *parser, struct node *subject) {
    struct node *node = node_on(parser, NODE_ATTRIBUTE, subject);
    if (parser->token->kind == TOKEN_NUMBER) {
        node->kind = NODE_SUBSCRIPT;
        node->operand = parse_primary(parser);
    } else {
        node->value = jparse_name(parser);
    }
    return node;
}

static struct node *parse_postfix(struct parser *parser, struct node *node) {
    for (;;) {
        if (jparse_accept(parser, "."))
            node = parse_dot(parser, node);
        else if (jparse_accept(parser, "["))
            node = parse_brackets(parser, node);
        else if (jparse_accept(parser, "("))
            node = parse_arguments(parser, node_on(parser, NODE_CALL, node));
        else
            return node;
    }
}

struct node *jparse_filter(struct parser *parser, struct node *subject) {
    struct node *node = node_on(parser, NODE_FILTER, subject);
    node->value = jparse_name(parser);
    node->builtin = jinja_find_filter(node->value);
    return jparse_accept(parser, "(") ? parse_arguments(parser, node) : node;
}

/* A test may take one argument without parentheses, as in `n is divisibleby 3`. */
static bool sees_test_argument(const struct parser *parser) {
    if (parser->token->kind == TOKEN_NAME)
        return !jparse_sees(parser, "else") && !jparse_sees(parser, "or") &&
               !jparse_sees(parser, "and");
    return parser->token->kind == TOKEN_STRING || parser->token->kind == TOKEN_NUMBER ||
           jparse_sees(parser, "[") || jparse_sees(parser, "{");
}

static struct node *parse_test(struct parser *parser, struct node *subject) {
    bool is_negated = jparse_accept(parser, "not");
    struct node *node = node_on(parser, NODE_TEST, subject);
    node->value = jparse_name(parser);
    node->builtin = jinja_find_builtin(jinja_tests, node->value);
    if (jparse_accept(parser, "("))
        parse_arguments(parser, node);
    else if (sees_test_argument(parser))
        node->items = parse_postfix(parser, parse_primary(parser));
    return is_negated ? node_on(parser, NODE_NOT, node) : node;
}

/* ---- Operators ---- */

/* Takes an operator of the given level, if one is next. */
static bool accept_operator(struct parser *parser, enum op_level level, enum op *op) {
    for (*op = 0; *op < OP_COUNT; ++*op)
        if (jinja_ops[*op].level == level && jparse_accept(parser, jinja_ops[*op].spelling))
            return true;
    return false;
}

static struct node *parse_signed(struct parser *parser) {
    enum op op;
    if (!accept_operator(parser, LEVEL_SUM, &op))
        return parse_postfix(parser, parse_primary(parser));
    jinja_enter(parser->run);
    struct node *node = node_on(parser, NODE_SIGN, parse_signed(parser));
    node->op = op;
    jinja_leave(parser->run);
    return node;
}

static struct node *parse_filtered(struct parser *parser) {
    for (struct node *node = parse_signed(parser);;) {
        if (jparse_accept(parser, "|"))
            node = jparse_filter(parser, node);
        else if (jparse_accept(parser, "is"))
            node = parse_test(parser, node);
        else if (jparse_accept(parser, "("))
            node = parse_arguments(parser, node_on(parser, NODE_CALL, node));
        else
            return node;
    }
}

/* In Jinja every binary operator groups to the left, even `**`. */
static struct node *parse_binary(struct parser *parser, enum op_level level) {
    if (level > LEVEL_POWER)
        return parse_filtered(parser);
    jinja_enter(parser->run);
    struct node *node = parse_binary(parser, level + 1);
    for (enum op op; accept_operator(parser, level, &op);) {
        node = node_on(parser, NODE_BINARY, node);
        node->op = op;
        node->operand = parse_binary(parser, level + 1);
    }
    jinja_leave(parser->run);
    return node;
}

static struct node *parse_comparison(struct parser *parser) {
    struct node *first = parse_binary(parser, LEVEL_SUM);
    struct node *links = NULL, **end = &links;
    for (enum op op; accept_operator(parser, LEVEL_COMPARISON, &op);) {
        if (op == OP_NOT_IN)
            jparse_expect(parser, "in");
        struct node *link = jparse_node(parser, NODE_LINK);
        link->op = op;
        link->operand = parse_binary(parser, LEVEL_SUM);
        end = jparse_link(end, link);
    }
    if (!links)
        return first;
    struct node *node = node_on(parser, NODE_COMPARE, first);
    node->items = links;
    return node;
}

static struct node *parse_negation(struct parser *parser) {
    if (!jparse_accept(parser, "not"))
        return parse_comparison(parser);
    jinja_enter(parser->run);
    struct node *node = node_on(parser, NODE_NOT, parse_negation(parser));
    jinja_leave(parser->run);
    return node;
}

static struct node *parse_conjunction(struct parser *parser) {
    struct node *node = parse_negation(parser);
    while (jparse_accept(parser, "and")) {
        node = node_on(parser, NODE_AND, node);
        node->operand = parse_negation(parser);
    }
    return node;
}

struct node *jparse_disjunction(struct parser *parser) {
    struct node *node = parse_conjunction(parser);
    while (jparse_accept(parser, "or")) {
        node = node_on(parser, NODE_OR, node);
        node->operand = parse_conjunction(parser);
    }
    return node;
}

struct node *jparse_expression(struct parser *parser) {
    jinja_enter(parser->run);
    struct node *node = jparse_disjunction(parser);
    while (jparse_accept(parser, "if")) {
        node = node_on(parser, NODE_CHOICE, node);
        node->condition = jparse_disjunction(parser);
        node->operand = jparse_accept(parser, "else") ? jparse_expression(parser)
                                                      : constant(parser, jv_empty(KIND_UNDEFINED));
    }
    jinja_leave(parser->run);
    return node;
}

static bool sees_tuple_end(const struct parser *parser) {
    return parser->token->kind == TOKEN_PRINT_CLOSE || parser->token->kind == TOKEN_TAG_CLOSE ||
           jparse_sees(parser, ")");
}

struct node *jparse_tuple(struct parser *parser, jparse_fn *parse_item) {
    struct node *first = parse_item(parser);
    if (!jparse_sees(parser, ","))
        return first;
    struct node *tuple = jparse_node(parser, NODE_TUPLE);
    struct node **end = jparse_link(&tuple->items, first);
    while (jparse_accept(parser, ",") && !sees_tuple_end(parser))
        end = jparse_link(end, parse_item(parser));
    return tuple;
}
