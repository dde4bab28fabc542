/* scope: variables. A scope reads its parents' variables and assigns only its own, which is why a
 * `set` inside a loop, macro or block is forgotten at its end. */
#pragma once

#include "jinja/ast.h"

struct value jscope_new(struct run *run, struct value parent);

/* The outermost scope, which takes over a dict of variables. */
struct value jscope_root(struct run *run, struct value variables);

/* A variable, else a global function, else undefined. */
struct value jscope_get(struct run *run, struct value scope, struct value name);
void jscope_set(struct run *run, struct value scope, struct value name, struct value value);

/* Assigns to a name, to a namespace's attribute, or to a tuple of targets. */
void jscope_assign(struct run *run, struct value scope, const struct node *target,
                   struct value value);
