/* json_fields: typed members of the objects in a tokenizer's JSON files.
 * A member of the wrong type is an error that names it. Null counts as absent. */
#pragma once

#include "base/json.h"
#include "text/added.h"

/* Leaves `*out` as it is if the member is absent. */
isotile_status field_bool(const json_t *object, const char *key, bool *out, isotile_error *err);

/* Gives NULL if the member is absent. */
isotile_status field_optional(const json_t *object, const char *key, json_type type,
                              const json_t **out, isotile_error *err);
isotile_status field_required(const json_t *object, const char *key, json_type type,
                              const json_t **out, isotile_error *err);

/* `what` is for the message. */
isotile_status field_token_id(const json_t *value, const char *what, int32_t *id,
                              isotile_error *err);

/* Reads an added token's spelling and options, and sets its id to NO_TOKEN. */
isotile_status field_added_token(const json_t *object, const json_t **content,
                                 struct added_token *token, isotile_error *err);
