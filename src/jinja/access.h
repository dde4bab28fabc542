/* access: reaching into a value. What is not there is undefined; reaching into that fails. */
#pragma once

#include "jinja/run.h"

/* `subject.name`: an attribute, else an item. So `d.items` is the method, whatever keys `d` has. */
struct value jinja_dot(struct run *run, struct value subject, struct value name);

/* `subject[key]`: an item, else an attribute. */
struct value jinja_subscript(struct run *run, struct value subject, struct value key);

/* An attribute and never an item. */
struct value jinja_attribute(struct run *run, struct value subject, struct value name);

/* `subject[start:stop:step]`. A bound that is absent or None takes its default. */
struct value jinja_slice(struct run *run, struct value subject, struct value start,
                         struct value stop, struct value step);

/* Follows the `attribute` argument of a filter: a key, a path such as "a.0.b", or absent or None
 * for the subject itself. */
struct value jinja_follow(struct run *run, struct value subject, struct value path,
                          struct value fallback);
