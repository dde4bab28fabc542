/* loop: the `for` statement and its `loop` variable. */
#pragma once

#include "jinja/builtin.h"
#include "jinja/eval.h"

/* Only the `else` body can end in a `break` or `continue`, which is meant for an outer loop. */
enum flow jloop_exec(struct run *run, struct value scope, const struct node *node);

/* `loop(items)` in a recursive loop. Gives the text. */
struct value jloop_recurse(struct run *run, struct value loop, struct arguments arguments);

/* Absent for an unknown name. */
struct value jloop_attribute(struct run *run, struct value loop, struct value name);
