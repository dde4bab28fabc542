#include "text/load/json_fields.h"

isotile_status field_bool(const json_t *object, const char *key, bool *out, isotile_error *err) {
    const json_t *value = json_member(object, key);
    if (value && !json_is_boolean(value))
        return error_set(err, ISOTILE_ERR_FORMAT, "\"%s\" must be true or false", key);
    if (value)
        *out = json_is_true(value);
    return ISOTILE_OK;
}

isotile_status field_optional(const json_t *object, const char *key, json_type type,
                              const json_t **out, isotile_error *err) {
    static const char *const names[] = {[JSON_OBJECT] = "an object",
                                        [JSON_ARRAY] = "an array",
                                        [JSON_STRING] = "a string",
                                        [JSON_INTEGER] = "an integer"};
    *out = json_member(object, key);
    if (*out && json_typeof(*out) != type)
        return error_set(err, ISOTILE_ERR_FORMAT, "\"%.60s\" must be %s", key, names[type]);
    return ISOTILE_OK;
}

isotile_status field_required(const json_t *object, const char *key, json_type type,
                              const json_t **out, isotile_error *err) {
    TRY(field_optional(object, key, type, out, err));
    return *out ? ISOTILE_OK : error_set(err, ISOTILE_ERR_FORMAT, "\"%.60s\" is missing", key);
}

isotile_status field_token_id(const json_t *value, const char *what, int32_t *id,
                              isotile_error *err) {
    json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    if (number < 0 || number >= VOCAB_MAX_IDS)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "the id of \"%.60s\" must be an integer from 0 to %d", what,
                         VOCAB_MAX_IDS - 1);
    *id = (int32_t)number;
    return ISOTILE_OK;
}

isotile_status field_added_token(const json_t *object, const json_t **content,
                                 struct added_token *token, isotile_error *err) {
    *token = (struct added_token){.id = NO_TOKEN};
    if (!json_is_object(object))
        return error_set(err, ISOTILE_ERR_FORMAT, "an added token must be an object");
    TRY(field_required(object, "content", JSON_STRING, content, err));
    TRY(field_bool(object, "special", &token->is_control, err));
    token->normalized = !token->is_control;
    TRY(field_bool(object, "normalized", &token->normalized, err));
    TRY(field_bool(object, "single_word", &token->single_word, err));
    TRY(field_bool(object, "lstrip", &token->lstrip, err));
    return field_bool(object, "rstrip", &token->rstrip, err);
}
