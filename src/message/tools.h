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

/* The replies that make calls, or that are `answer`: free text if that is NULL. Fills in zeroed
 * rules, to be freed whether or not this succeeds. */
struct expr *tools_expr(struct demands *demands, const isotile_grammar_options *options,
                        const char *template_source, struct expr *answer, struct call_rules *rules);
