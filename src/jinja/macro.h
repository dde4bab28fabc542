/* macro: macros, and the bodies of call blocks. A macro sees the scope that defined it, as that
 * scope is at the time of the call. */
#pragma once

#include "jinja/ast.h"
#include "jinja/builtin.h"

struct value jmacro_new(struct run *run, struct value scope, const struct node *node);

/* Gives the text that the body writes. */
struct value jmacro_call(struct run *run, struct value macro, struct arguments arguments);

/* Absent for an unknown name. */
struct value jmacro_attribute(struct run *run, struct value macro, struct value name);
