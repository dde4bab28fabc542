/* eval: walks the tree. Expressions give values, and statements append to the run's output. */
#pragma once

#include "jinja/ast.h"

struct value jinja_eval(struct run *run, struct value scope, const struct node *expression);

/* How a list of statements ended. */
enum flow {
    FLOW_ON,
    FLOW_BREAK,
    FLOW_CONTINUE
};

enum flow jinja_exec(struct run *run, struct value scope, const struct node *statements);

/* Between these two, output goes to a string of its own, which the second returns. It takes what
 * the first returned. */
struct value jinja_begin_capture(struct run *run);
struct value jinja_end_capture(struct run *run, struct value outer_output);

/* A filter node's result for the given subject. */
struct value jinja_eval_filter(struct run *run, struct value scope, const struct node *filter,
                               struct value subject);
