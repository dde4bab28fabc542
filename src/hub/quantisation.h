/* quantisation: picks one model among the GGUF files of a repository, going by their names.
 * The pick does not depend on the order of the listing (see choose.h). */
#pragma once

#include "base/json.h"
#include "hub/name.h"

bool quantisation_is_offered(json_t *listing);

/* Gives the file, or first part, that the name's tag means, or a good default if it has no tag.
 * The listing owns the result. */
isotile_status quantisation_pick(const struct hub_name *name, json_t *listing, const char **file,
                                 isotile_error *err);
