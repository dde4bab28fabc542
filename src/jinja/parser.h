/* parser: what the parsers of expressions and of statements share. Both descend recursively. */
#pragma once

#include "jinja/ast.h"
#include "jinja/lexer.h"

#include <assert.h>

struct parser {
    struct run *run;
    const struct token *token; /* the next one to read */
    unsigned uses;             /* the special names met in the innermost macro so far */
    bool in_loop;
};

/* Returns the current token and moves past it. */
const struct token *jparse_take(struct parser *parser);

/* These three look for a name or a symbol. */
bool jparse_sees(const struct parser *parser, const char *spelling);
bool jparse_accept(struct parser *parser, const char *spelling);
void jparse_expect(struct parser *parser, const char *spelling);

struct value jparse_name(struct parser *parser);
_Noreturn void jparse_fail(struct parser *parser, const char *expected);

/* A node on the current token's line. */
struct node *jparse_node(struct parser *parser, enum node_kind kind);

/* Appends to a list, given the link at its end, and returns the new end. */
static inline struct node **jparse_link(struct node **end, struct node *node) {
    assert(node);
    *end = node;
    return &node->next;
}

/* Steps through a list in brackets: false at `closer`, else true before an item. */
bool jparse_more(struct parser *parser, const char *closer, bool is_first);

/* The USES_ flag of a special name, else 0. */
unsigned jparse_use_of(struct value name);

typedef struct node *jparse_fn(struct parser *parser);

struct node *jparse_expression(struct parser *parser);

/* An expression that leaves a following `if` alone. */
struct node *jparse_disjunction(struct parser *parser);

/* One item, or a tuple of several with commas between them. */
struct node *jparse_tuple(struct parser *parser, jparse_fn *parse_item);

/* A filter's name and arguments. */
struct node *jparse_filter(struct parser *parser, struct node *subject);
