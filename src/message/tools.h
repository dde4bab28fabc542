/* tools: OpenAI's list of function tools, and the grammar of calls to them. */
#pragma once

#include "message/call_format.h"
#include "message/demand.h"

/* What a reader must know of the calls that a grammar allows. A zeroed struct allows none. */
struct call_rules {
    const struct call_format *format;
    bool must_call;
    bool may_follow_text;
    json_t *triggers; /* an array of patterns */
    json_t *tools;    /* by name; for tagged arguments, the members' types */
};

void call_rules_free(struct call_rules *rules);

/* The format that the options name, or else that of the template, or else NULL. */
const struct call_format *tools_find_format(struct demands *demands,
                                            const isotile_grammar_options *options,
                                            const char *template_source);

struct call_exprs {
    struct expr *calls;      /* NULL if the list of tools is empty */
    struct expr *in_thought; /* the calls that may follow a thought without its closer, or NULL */
};

/* All calls of a reply. Fills in zeroed rules, to be freed whether or not this succeeds. It leaves
 * `may_follow_text` to the caller. */
struct call_exprs tools_expr(struct demands *demands, const isotile_grammar_options *options,
                             const char *template_source, struct call_rules *rules);
