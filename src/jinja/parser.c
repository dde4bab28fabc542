#include "jinja/parser.h"

#include "jinja/str.h"

#include <stdio.h>

const struct token *jparse_take(struct parser *parser) {
    const struct token *token = parser->token;
    parser->token = token->next;
    parser->run->line = token->line;
    return token;
}

bool jparse_sees(const struct parser *parser, const char *spelling) {
    const struct token *token = parser->token;
    return (token->kind == TOKEN_NAME || token->kind == TOKEN_SYMBOL) &&
           jstr_is(token->spelling, spelling);
}

bool jparse_accept(struct parser *parser, const char *spelling) {
    if (!jparse_sees(parser, spelling))
        return false;
    jparse_take(parser);
    return true;
}

void jparse_fail(struct parser *parser, const char *expected) {
    const struct token *token = jparse_take(parser);
    if (token->kind == TOKEN_END)
        jinja_fail(parser->run, "expected %s, but the template ends", expected);
    jinja_fail(parser->run, "expected %s, not '%.*s'", expected, JSTR_ARGS(token->spelling));
}

void jparse_expect(struct parser *parser, const char *spelling) {
    if (jparse_accept(parser, spelling))
        return;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "'%s'", spelling);
    jparse_fail(parser, quoted);
}

struct value jparse_name(struct parser *parser) {
    if (parser->token->kind != TOKEN_NAME)
        jparse_fail(parser, "a name");
    return jparse_take(parser)->spelling;
}

struct node *jparse_node(struct parser *parser, enum node_kind kind) {
    struct node *node = jinja_syntax_alloc(parser->run, sizeof *node);
    node->kind = kind;
    node->line = parser->token->line;
    return node;
}

bool jparse_more(struct parser *parser, const char *closer, bool is_first) {
    if (is_first || jparse_accept(parser, ","))
        return !jparse_accept(parser, closer);
    jparse_expect(parser, closer);
    return false;
}
