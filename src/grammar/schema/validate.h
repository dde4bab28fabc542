/* validate: whether a value that a schema lists satisfies all the rest of it. */
#pragma once

#include "grammar/schema/clause.h"

bool validate(struct schema *schema, struct clause *clause, const json_t *value,
              enum strictness strictness);

/* For clause_listed(clause, index), without searching the list for it. */
bool validate_listed(struct schema *schema, struct clause *clause, size_t index,
                     enum strictness strictness);

/* Refuses the keywords of a plain clause that cannot be enforced on values of these types. */
void refuse_obstacles(struct schema *schema, const struct clause *clause, unsigned types);
