#include "chat/tool_blame.h"

#include "chat/adapt.h"
#include "chat/request.h"

#define KIND(type) (1u << (type))

struct field {
    const char *key, *wanted;
    unsigned kinds;
    bool is_expected; /* it may be left out, but some templates count on it */
};

static const struct field function_fields[] = {{"name", "a string", KIND(JSON_STRING), true},
                                               {"description", "a string", KIND(JSON_STRING), true},
                                               {"parameters", "an object", KIND(JSON_OBJECT), true},
                                               {0}};

static const struct field schema_fields[] = {
    {"type", "a string or an array", KIND(JSON_STRING) | KIND(JSON_ARRAY), true},
    {"description", "a string", KIND(JSON_STRING)},
    {"properties", "an object", KIND(JSON_OBJECT)},
    {"items", "an object", KIND(JSON_OBJECT)},
    {"required", "an array", KIND(JSON_ARRAY)},
    {"enum", "an array", KIND(JSON_ARRAY)},
    {"anyOf", "an array", KIND(JSON_ARRAY)},
    {"oneOf", "an array", KIND(JSON_ARRAY)},
    {0}};

/* ---- The field ---- */

/* A search that finds something leaves the path and the complaint in `text`. */
struct search {
    struct buf text;
    bool counts_missing;
};

static bool complain(struct search *search, const char *wanted, const json_t *value) {
    buf_printf(&search->text, " must be %s, but is %s", wanted, chat_request_describe(value));
    return true;
}

static bool finds_in_fields(struct search *search, const json_t *object,
                            const struct field *fields) {
    if (!json_is_object(object))
        return complain(search, "an object", object);
    for (const struct field *field = fields; field->key; field++) {
        const json_t *value = json_object_get(object, field->key);
        if (value ? !(field->kinds & KIND(json_typeof(value)))
                  : field->is_expected && search->counts_missing) {
            buf_printf(&search->text, ".%s", field->key);
            return complain(search, field->wanted, value);
        }
    }
    return false;
}

/* Looks at the schema, if there is one, that lies at `prefix` and `key` from here. */
static bool finds_in_schema(struct search *search, const char *prefix, const char *key,
                            const json_t *schema) {
    if (!schema)
        return false;
    size_t start = search->text.size;
    buf_printf(&search->text, "%s%.60s", prefix, key);
    if (finds_in_fields(search, schema, schema_fields) ||
        finds_in_schema(search, ".", "items", json_object_get(schema, "items")))
        return true;
    json_t *property;
    json_object_foreach (json_object_get(schema, "properties"), key, property)
        if (finds_in_schema(search, ".properties.", key, property))
            return true;
    buf_truncate(&search->text, start);
    return false;
}

static bool finds_in_tool(struct search *search, const json_t *tool) {
    const json_t *function = json_object_get(tool, "function");
    /* A tool may be the function itself, unless the template wants it in a member. */
    if (!function && !search->counts_missing)
        function = tool;
    else
        buf_puts(&search->text, ".function");
    return finds_in_fields(search, function, function_fields) ||
           finds_in_schema(search, ".", "parameters", json_object_get(function, "parameters"));
}

static isotile_status blame(const json_t *tool, size_t index, isotile_error *err) {
    struct search search = {0};
    bool has_found = finds_in_tool(&search, tool);
    if (!has_found) {
        buf_truncate(&search.text, 0);
        search.counts_missing = true;
        has_found = finds_in_tool(&search, tool);
    }
    isotile_status status = search.text.failed ? error_no_memory(err) : ISOTILE_ERR_TEMPLATE;
    if (!search.text.failed)
        error_prefix(err, "tools[%zu]%s", index,
                     has_found ? search.text.data : " is not of a form that the template can show");
    buf_free(&search.text);
    return status;
}

/* ---- The tool ---- */

/* Takes over `tools`, which is NULL if making it failed. */
static isotile_status try_tools(const struct jinja_job *job, json_t *tools, bool *is_sound) {
    if (json_object_set_new((json_t *)job->variables, "tools", tools) != 0)
        return ISOTILE_ERR_MEMORY;
    struct chat_prompt prompt = {0};
    isotile_status status = adapt_render(job, (json_t *)job->own_values, &prompt, NULL);
    chat_prompt_free(&prompt);
    *is_sound = status == ISOTILE_OK;
    return status == ISOTILE_ERR_MEMORY ? status : ISOTILE_OK;
}

static json_t *slice(const json_t *tools, size_t begin, size_t end) {
    json_t *part = json_array();
    for (size_t i = begin; i < end; i++)
        if (json_array_append(part, json_array_get(tools, i)) != 0) {
            json_decref(part);
            return NULL;
        }
    return part;
}

/* The index is past the end if the template fails with a flawless tool too, or with none alone. */
static isotile_status find_tool(const struct jinja_job *job, const json_t *tools, size_t *index) {
    static const char flawless[] =
        "[{\"type\": \"function\", \"function\": {\"name\": \"f\", \"description\": \"F\", "
        "\"parameters\": {\"type\": \"object\", \"required\": [\"x\"], \"properties\": "
        "{\"x\": {\"type\": \"string\", \"description\": \"X\"}}}}}]";
    size_t begin = 0, end = json_array_size(tools);
    bool is_sound;
    *index = end;
    TRY(try_tools(job, json_parse_or_null(flawless, sizeof flawless - 1), &is_sound));
    if (!is_sound)
        return ISOTILE_OK;
    while (end - begin > 1) {
        size_t middle = begin + (end - begin) / 2;
        TRY(try_tools(job, slice(tools, begin, middle), &is_sound));
        *(is_sound ? &begin : &end) = middle;
    }
    TRY(try_tools(job, slice(tools, begin, end), &is_sound));
    if (!is_sound)
        *index = begin;
    return ISOTILE_OK;
}

isotile_status tool_blame(const struct jinja_job *job, isotile_error *err) {
    json_t *tools = json_incref(json_object_get(job->variables, "tools"));
    size_t index = 0;
    isotile_status status = ISOTILE_ERR_TEMPLATE;
    if (json_array_size(tools) > 0 && find_tool(job, tools, &index) != ISOTILE_OK)
        status = error_no_memory(err);
    else if (index < json_array_size(tools))
        status = blame(json_array_get(tools, index), index, err);
    json_decref(tools);
    return status;
}
