/* shadow: the one rule of Jinja's scoping that needs a look ahead.
 *
 * Jinja2 decides at compile time which scope a name belongs to. If the first thing that a scope
 * itself does with a name is to assign it, outside any `if`, and no scope around it mentions the
 * name, then the name is the scope's own from its start. An inner scope that reads it before the
 * assignment finds it undefined, even if the render was given such a variable. */
#pragma once

#include "jinja/ast.h"

/* Begins each scope with statements that make such names undefined. */
void jinja_shadow_names(struct run *run, struct node **statements);
