/* satisfy: which types of values satisfy a clause. A type that is left out certainly has none. */
#pragma once

#include "grammar/schema/clause.h"

/* If it finds none, the `refutation` of the clause's verdict tells why. */
unsigned satisfying_types(struct schema *schema, struct clause *clause, enum strictness strictness);

/* The same for a plain clause that lists no values and is to be written. It refuses what cannot be
 * enforced on those types. Null and the booleans are few, so they are left to be validated. */
unsigned writable_types(struct schema *schema, struct clause *clause);
