/* ast: a parsed template. The run owns the nodes, and they do not change while it renders.
 * Lists of nodes are linked through `next`. Each kind's comment shows the fields that it uses. */
#pragma once

#include "jinja/operators.h"

enum node_kind {
    /* Expressions */
    NODE_CONSTANT,  /* value */
    NODE_NAME,      /* value */
    NODE_LIST,      /* [items] */
    NODE_TUPLE,     /* (items) */
    NODE_DICT,      /* {items}, where keys and values alternate */
    NODE_ATTRIBUTE, /* subject.value */
    NODE_SUBSCRIPT, /* subject[operand] */
    NODE_SLICE,     /* subject[items], of which there are three */
    NODE_CALL,      /* subject(items) */
    NODE_FILTER,    /* subject | value(items); `builtin` is NULL if there is no such filter */
    NODE_TEST,      /* subject is value(items); likewise */
    NODE_SIGN,      /* op subject */
    NODE_BINARY,    /* subject op operand */
    NODE_COMPARE,   /* subject items, which are links */
    NODE_NOT,       /* not subject */
    NODE_AND,       /* subject and operand */
    NODE_OR,        /* subject or operand */
    NODE_CHOICE,    /* subject if condition else operand */

    /* Parts of other nodes */
    NODE_CAPTURE,     /* the text that body writes */
    NODE_LINK,        /* op operand */
    NODE_NAMED,       /* value=operand: an argument, or a parameter with an optional default */
    NODE_SPREAD,      /* *operand */
    NODE_SPREAD_DICT, /* **operand */

    /* Statements. Text prints a constant, and filter and call blocks print an expression. */
    NODE_PRINT, /* subject */
    NODE_IF,    /* condition body otherwise */
    NODE_FOR,   /* target in subject if condition: body otherwise */
    NODE_SET,   /* target = subject */
    NODE_MACRO, /* value(items) body. As an expression, it is the `caller` of a call block. */
    NODE_WITH,  /* items, which are assignments; body */
    NODE_BLOCK, /* body, which sees only the top level's variables */
    NODE_BREAK,
    NODE_CONTINUE,
    NODE_REFUSAL /* fails with value as the message, if it is reached */
};

/* Names that a macro is given only if its body mentions them. */
enum {
    USES_VARARGS = 1,
    USES_KWARGS = 2,
    USES_CALLER = 4
};

struct node {
    enum node_kind kind;
    int line;
    enum op op;
    unsigned uses;     /* a macro */
    bool is_recursive; /* a loop */
    bool captures;     /* a print or set whose subject is a capture, perhaps inside filters */
    struct value value;
    const struct builtin *builtin;
    struct node *subject, *operand, *condition, *items, *target, *body, *otherwise;
    struct node *next;
};

/* The list of the template's statements. */
const struct node *jinja_parse(struct run *run, const char *source, size_t n_bytes);
