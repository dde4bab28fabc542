/* The grammar of statements. Each tag's parser begins after its keyword and stops before the last
 * "%}" that belongs to it. */
#include "jinja/parser.h"
#include "jinja/shadow.h"
#include "jinja/str.h"

static struct node *parse_statements(struct parser *parser);

static void expect_token(struct parser *parser, enum token_kind kind, const char *description) {
    if (parser->token->kind != kind)
        jparse_fail(parser, description);
    jparse_take(parser);
}

/* Goes from the end of an opening tag to the keyword of the tag that ends its body. */
static struct node *parse_body(struct parser *parser) {
    jparse_accept(parser, ":");
    expect_token(parser, TOKEN_TAG_CLOSE, "'%}'");
    return parse_statements(parser);
}

/* A body that `break` and `continue` cannot leave. */
static struct node *parse_closed_body(struct parser *parser) {
    bool in_loop = parser->in_loop;
    parser->in_loop = false;
    struct node *body = parse_body(parser);
    parser->in_loop = in_loop;
    return body;
}

static struct node *print_node(struct parser *parser, struct node *subject) {
    struct node *node = jparse_node(parser, NODE_PRINT);
    node->subject = subject;
    return node;
}

/* ---- Assignment ---- */

static struct node *parse_target(struct parser *parser) {
    if (jparse_accept(parser, "(")) {
        jinja_enter(parser->run);
        struct node *tuple = jparse_tuple(parser, parse_target);
        jinja_leave(parser->run);
        jparse_expect(parser, ")");
        return tuple;
    }
    struct node *name = jparse_node(parser, NODE_NAME);
    name->value = jparse_name(parser);
    if (!jparse_accept(parser, "."))
        return name;
    struct node *member = jparse_node(parser, NODE_ATTRIBUTE);
    member->subject = name;
    member->value = jparse_name(parser);
    return member;
}

/* The text of a body, passed through the filters that precede it. */
static struct node *parse_capture(struct parser *parser, bool begins_with_filter,
                                  const char *end_keyword) {
    struct node *capture = jparse_node(parser, NODE_CAPTURE);
    struct node *node = begins_with_filter ? jparse_filter(parser, capture) : capture;
    while (jparse_accept(parser, "|"))
        node = jparse_filter(parser, node);
    capture->body = parse_body(parser);
    jparse_expect(parser, end_keyword);
    return node;
}

static struct node *parse_set(struct parser *parser) {
    struct node *node = jparse_node(parser, NODE_SET);
    node->target = jparse_tuple(parser, parse_target);
    node->captures = !jparse_accept(parser, "=");
    node->subject = node->captures ? parse_capture(parser, false, "endset")
                                   : jparse_tuple(parser, jparse_expression);
    return node;
}

static struct node *parse_with(struct parser *parser) {
    struct node *node = jparse_node(parser, NODE_WITH), **end = &node->items;
    while (parser->token->kind != TOKEN_TAG_CLOSE) {
        if (node->items)
            jparse_expect(parser, ",");
        struct node *assignment = jparse_node(parser, NODE_SET);
        assignment->target = jparse_tuple(parser, parse_target);
        jparse_expect(parser, "=");
        assignment->subject = jparse_expression(parser);
        end = jparse_link(end, assignment);
    }
    node->body = parse_body(parser);
    jparse_expect(parser, "endwith");
    return node;
}

/* ---- Control ---- */

static struct node *parse_if(struct parser *parser) {
    struct node *first = NULL, **otherwise = &first;
    do {
        struct node *node = jparse_node(parser, NODE_IF);
        node->condition = jparse_tuple(parser, jparse_disjunction);
        node->body = parse_body(parser);
        *otherwise = node;
        otherwise = &node->otherwise;
    } while (jparse_accept(parser, "elif"));
    if (jparse_accept(parser, "else"))
        *otherwise = parse_body(parser);
    jparse_expect(parser, "endif");
    return first;
}

static struct node *parse_for(struct parser *parser) {
    struct node *node = jparse_node(parser, NODE_FOR);
    node->target = jparse_tuple(parser, parse_target);
    jparse_expect(parser, "in");
    node->subject = jparse_tuple(parser, jparse_disjunction);
    if (jparse_accept(parser, "if"))
        node->condition = jparse_expression(parser);
    node->is_recursive = jparse_accept(parser, "recursive");
    bool in_loop = parser->in_loop;
    parser->in_loop = true;
    node->body = parse_body(parser);
    parser->in_loop = in_loop;
    if (jparse_accept(parser, "else"))
        node->otherwise = node->is_recursive ? parse_closed_body(parser) : parse_body(parser);
    jparse_expect(parser, "endfor");
    return node;
}

static struct node *parse_jump(struct parser *parser, enum node_kind kind) {
    if (!parser->in_loop)
        jinja_fail(parser->run, "'break' and 'continue' belong inside a loop");
    return jparse_node(parser, kind);
}

static struct node *parse_break(struct parser *parser) {
    return parse_jump(parser, NODE_BREAK);
}

static struct node *parse_continue(struct parser *parser) {
    return parse_jump(parser, NODE_CONTINUE);
}

/* ---- Macros ---- */

/* Begins after the opening parenthesis. */
static void parse_parameters(struct parser *parser, struct node *macro) {
    bool needs_default = false;
    for (struct node **end = &macro->items; jparse_more(parser, ")", !macro->items);) {
        struct node *parameter = jparse_node(parser, NODE_NAMED);
        parameter->value = jparse_name(parser);
        if (needs_default || jparse_sees(parser, "=")) {
            jparse_expect(parser, "=");
            parameter->operand = jparse_expression(parser);
            needs_default = true;
        }
        end = jparse_link(end, parameter);
    }
}

static void parse_macro_body(struct parser *parser, struct node *macro, const char *end_keyword) {
    unsigned outer_uses = parser->uses;
    parser->uses = 0;
    macro->body = parse_closed_body(parser);
    macro->uses = parser->uses;
    for (const struct node *parameter = macro->items; parameter; parameter = parameter->next)
        macro->uses &= ~jparse_use_of(parameter->value);
    parser->uses |= outer_uses;
    jparse_expect(parser, end_keyword);
}

static struct node *parse_macro(struct parser *parser) {
    struct node *macro = jparse_node(parser, NODE_MACRO);
    macro->value = jparse_name(parser);
    jparse_expect(parser, "(");
    parse_parameters(parser, macro);
    parse_macro_body(parser, macro, "endmacro");
    return macro;
}

/* A call block is a call with one more argument: its body, as a macro named `caller`. */
static struct node *parse_call(struct parser *parser) {
    struct node *macro = jparse_node(parser, NODE_MACRO);
    struct node *argument = jparse_node(parser, NODE_NAMED);
    macro->value = argument->value = jstr_own(parser->run, "caller");
    argument->operand = macro;
    if (jparse_accept(parser, "("))
        parse_parameters(parser, macro);
    struct node *call = jparse_expression(parser);
    if (call->kind != NODE_CALL)
        jinja_fail(parser->run, "'call' needs a call of a macro");
    argument->next = call->items;
    call->items = argument;
    parse_macro_body(parser, macro, "endcall");
    return print_node(parser, call);
}

/* ---- The rest ---- */

static struct node *parse_filter_block(struct parser *parser) {
    struct node *node = print_node(parser, parse_capture(parser, true, "endfilter"));
    node->captures = true;
    return node;
}

static struct node *parse_print(struct parser *parser) {
    struct node *first = NULL, **end = &first;
    do
        end = jparse_link(end, print_node(parser, jparse_expression(parser)));
    while (jparse_accept(parser, ","));
    return first;
}

/* Marks the assistant's words for training. In a prompt it only opens a scope. */
static struct node *parse_generation(struct parser *parser) {
    struct node *node = jparse_node(parser, NODE_WITH);
    node->body = parse_closed_body(parser);
    jparse_expect(parser, "endgeneration");
    return node;
}

static struct node *parse_block(struct parser *parser) {
    struct value name = jparse_name(parser);
    struct node *node =
        jparse_node(parser, jparse_accept(parser, "scoped") ? NODE_WITH : NODE_BLOCK);
    node->body = parse_closed_body(parser);
    jparse_expect(parser, "endblock");
    if (parser->token->kind == TOKEN_NAME && jv_equal(parser->run, parser->token->spelling, name))
        jparse_take(parser);
    return node;
}

static struct node *parse_autoescape(struct parser *parser) {
    struct node *node = jparse_node(parser, NODE_WITH), *setting = jparse_expression(parser);
    if (setting->kind != NODE_CONSTANT || jv_truth(setting->value))
        jinja_fail(parser->run, "automatic HTML escaping is not supported");
    node->body = parse_body(parser);
    jparse_expect(parser, "endautoescape");
    return node;
}

static struct node *parse_load(struct parser *parser) {
    struct node *node = jparse_node(parser, NODE_REFUSAL);
    node->value = jstr_own(parser->run, "a chat template cannot load other templates");
    while (parser->token->kind != TOKEN_TAG_CLOSE)
        jparse_take(parser);
    return node;
}

/* A tag without a parser ends a body. */
static const struct tag {
    const char *keyword;
    jparse_fn *parse;
} tags[] = {
    {"if", parse_if},
    {"for", parse_for},
    {"set", parse_set},
    {"with", parse_with},
    {"break", parse_break},
    {"continue", parse_continue},
    {"macro", parse_macro},
    {"call", parse_call},
    {"filter", parse_filter_block},
    {"print", parse_print},
    {"generation", parse_generation},
    {"block", parse_block},
    {"autoescape", parse_autoescape},
    {"extends", parse_load},
    {"include", parse_load},
    {"import", parse_load},
    {"from", parse_load},
    {"elif"},
    {"else"},
    {"endif"},
    {"endfor"},
    {"endset"},
    {"endwith"},
    {"endmacro"},
    {"endcall"},
    {"endfilter"},
    {"endgeneration"},
    {"endblock"},
    {"endautoescape"},
};

static const struct tag *find_tag(struct parser *parser) {
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        if (jparse_sees(parser, tags[i].keyword))
            return &tags[i];
    struct value keyword = jparse_name(parser);
    jinja_fail(parser->run, "unknown tag '%.*s'", JSTR_ARGS(keyword));
}

/* Stops at the template's end, or at the keyword of a tag that ends a body. */
static struct node *parse_statements(struct parser *parser) {
    struct node *first = NULL, **end = &first;
    jinja_enter(parser->run);
    while (parser->token->kind != TOKEN_END) {
        const struct token *token = jparse_take(parser);
        if (token->kind == TOKEN_TEXT) {
            *end = print_node(parser, jparse_node(parser, NODE_CONSTANT));
            (*end)->subject->value = token->spelling;
        } else if (token->kind == TOKEN_PRINT_OPEN) {
            *end = print_node(parser, jparse_tuple(parser, jparse_expression));
            expect_token(parser, TOKEN_PRINT_CLOSE, "'}}'");
        } else {
            const struct tag *tag = find_tag(parser);
            if (!tag->parse)
                break;
            jparse_take(parser);
            *end = tag->parse(parser);
            expect_token(parser, TOKEN_TAG_CLOSE, "'%}'");
        }
        for (; *end; end = &(*end)->next)
            (*end)->line = token->line;
    }
    jinja_leave(parser->run);
    return first;
}

const struct node *jinja_parse(struct run *run, const char *source, size_t n_bytes) {
    struct parser parser = {.run = run, .token = jinja_lex(run, source, n_bytes)};
    struct node *statements = parse_statements(&parser);
    if (parser.token->kind != TOKEN_END) {
        struct value keyword = jparse_name(&parser);
        jinja_fail(run, "'%.*s' belongs to no open tag", JSTR_ARGS(keyword));
    }
    jinja_shadow_names(run, &statements);
    return statements;
}
