#include "chat/adapt.h"

#include "chat/signs.h"

#include <string.h>

static json_t *messages_of(const struct jinja_job *job) {
    return json_object_get(job->variables, "messages");
}

static isotile_status render(const struct jinja_job *job, struct chat_prompt *prompt,
                             isotile_error *err) {
    chat_prompt_free(prompt);
    return jinja_render(job, &prompt->text, &prompt->is_data, err);
}

/* ---- Arguments as text ---- */

/* Replaces a call's arguments by their JSON text, which it also appends to `texts`. */
static isotile_status spell_arguments(json_t *call, json_t *texts, isotile_error *err) {
    static const char source[] = "{{ arguments | tojson }}";
    json_t *function = json_object_get(call, "function");
    function = function ? function : call;
    json_t *variables = json_pack("{sO}", "arguments", json_object_get(function, "arguments"));
    struct jinja_job job = {source, sizeof source - 1, variables};
    struct chat_prompt spelled = {0};
    isotile_status status = variables ? render(&job, &spelled, err) : error_no_memory(err);
    if (status == ISOTILE_OK) {
        json_t *text = json_stringn(spelled.text.data, spelled.text.size);
        if (json_array_append_new(texts, text) != 0 ||
            json_object_set(function, "arguments", text) != 0)
            status = error_no_memory(err);
    }
    chat_prompt_free(&spelled);
    json_decref(variables);
    return status;
}

static isotile_status spell_all_arguments(const json_t *messages, json_t *texts,
                                          isotile_error *err) {
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *calls = json_object_get(json_array_get(messages, i), "tool_calls");
        for (size_t j = 0; j < json_array_size(calls); j++)
            TRY(spell_arguments(json_array_get(calls, j), texts, err));
    }
    return ISOTILE_OK;
}

static bool holds_in_order(const struct buf *whole, const json_t *texts) {
    size_t at = 0;
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const json_t *text = json_array_get(texts, i);
        size_t n_bytes = json_string_length(text);
        const char *found = whole->size ? memmem(whole->data + at, whole->size - at,
                                                 json_string_value(text), n_bytes)
                                        : NULL;
        if (!found)
            return false;
        at = (size_t)(found - whole->data) + n_bytes;
    }
    return true;
}

/* Templates such as DeepSeek's join the arguments to a string, so an object makes them fail. The
 * second try counts only if it prints each text as it is, neither escaped again nor left out. */
static isotile_status render_with_spelled_arguments(const struct jinja_job *job,
                                                    struct chat_prompt *prompt,
                                                    isotile_error *err) {
    json_t *variables = json_copy_members(job->variables), *texts = json_array();
    json_t *messages = json_array(), *message;
    size_t i;
    bool ok = json_object_set_new(variables, "messages", messages) == 0 && texts;
    json_array_foreach (messages_of(job), i, message) {
        /* Only the calls are copied in depth: a role must stay the very node that it is. */
        json_t *copy = ok ? json_copy_members(message) : NULL;
        json_t *calls = json_object_get(message, "tool_calls");
        ok = ok && json_array_append_new(messages, copy) == 0 &&
             (!calls || json_object_set_new(copy, "tool_calls", json_deep_copy(calls)) == 0);
    }
    struct jinja_job second = *job;
    second.variables = variables;
    isotile_status status = ok ? spell_all_arguments(messages, texts, NULL) : ISOTILE_ERR_MEMORY;
    if (status == ISOTILE_OK)
        status = json_array_size(texts) > 0 ? render(&second, prompt, NULL) : ISOTILE_ERR_TEMPLATE;
    ok = status == ISOTILE_OK && holds_in_order(&prompt->text, texts);
    json_decref(variables);
    json_decref(texts);
    return ok                             ? ISOTILE_OK
           : status == ISOTILE_ERR_MEMORY ? error_no_memory(err)
                                          : ISOTILE_ERR_TEMPLATE;
}

/* If both forms fail, the error is that of the first. */
static isotile_status render_either_form(const struct jinja_job *job, struct chat_prompt *prompt,
                                         isotile_error *err) {
    isotile_status status = render(job, prompt, err);
    return status == ISOTILE_ERR_TEMPLATE ? render_with_spelled_arguments(job, prompt, err)
                                          : status;
}

/* ---- Roles that the template does not name ---- */

static const char *role_of(const json_t *message) {
    return json_string_value(json_object_get(message, "role"));
}

/* The index of the first message with text whose role is neither a usual one nor named by the
 * template, or else SIZE_MAX. */
static size_t find_stranger(const struct jinja_job *job) {
    static const char *const usual[] = {"system", "user", "assistant", "tool"};
    size_t i;
    json_t *message;
    json_array_foreach (messages_of(job), i, message) {
        bool is_usual = false;
        for (size_t j = 0; j < COUNT_OF(usual); j++)
            is_usual |= strcmp(role_of(message), usual[j]) == 0;
        if (!is_usual && json_string_length(json_object_get(message, "content")) > 0 &&
            !signs_quote(job->source, role_of(message)))
            return i;
    }
    return SIZE_MAX;
}

/* A message is left out if the prompt stays the same when its text changes. */
static isotile_status is_left_out(const struct jinja_job *job, json_t *message,
                                  const struct chat_prompt *prompt, bool *is_lost,
                                  isotile_error *err) {
    json_t *content = json_incref(json_object_get(message, "content"));
    json_t *longer = json_pack("s%+", json_string_value(content), json_string_length(content), "x");
    struct chat_prompt probe = {0};
    isotile_status status = json_object_set_new(message, "content", longer) == 0
                                ? render_either_form(job, &probe, NULL)
                                : ISOTILE_ERR_MEMORY;
    *is_lost = status == ISOTILE_OK && probe.text.size == prompt->text.size &&
               (!probe.text.size || !memcmp(probe.text.data, prompt->text.data, probe.text.size));
    chat_prompt_free(&probe);
    if (json_object_set_new(message, "content", content) != 0 || status == ISOTILE_ERR_MEMORY)
        return error_no_memory(err);
    return ISOTILE_OK;
}

static isotile_status check_stranger(const struct jinja_job *job, const struct chat_prompt *prompt,
                                     isotile_error *err) {
    size_t index = find_stranger(job);
    json_t *stranger = json_array_get(messages_of(job), index);
    bool is_lost = false;
    if (stranger)
        TRY(is_left_out(job, stranger, prompt, &is_lost, err));
    if (is_lost)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "messages[%zu].role is '%.60s', and the chat template would leave that "
                         "message out; use system, user, assistant or tool",
                         index, role_of(stranger));
    return ISOTILE_OK;
}

/* ---- Instructions: messages of the system and of the developer ---- */

static bool is_developers(const json_t *message) {
    return json_is_word(json_object_get(message, "role"), "developer");
}

static bool is_instruction(const json_t *message) {
    return is_developers(message) || json_is_word(json_object_get(message, "role"), "system");
}

/* OpenAI's clients send as "developer" what most templates know only as "system". */
static isotile_status rename_developer(json_t *messages, json_t *own_values, isotile_error *err) {
    json_t *system = json_string("system"), *message;
    if (json_array_append_new(own_values, system) != 0)
        return error_no_memory(err);
    size_t i;
    json_array_foreach (messages, i, message) {
        if (is_developers(message) && json_object_set(message, "role", system) != 0)
            return error_no_memory(err);
    }
    return ISOTILE_OK;
}

/* Some templates keep only the first instruction, and some only the last. */
static isotile_status loses_instruction(const struct jinja_job *job,
                                        const struct chat_prompt *prompt, bool *is_lost,
                                        isotile_error *err) {
    json_t *first = NULL, *last = NULL, *message;
    size_t i;
    json_array_foreach (messages_of(job), i, message) {
        last = is_instruction(message) ? message : last;
        first = first ? first : last;
    }
    *is_lost = false;
    if (last && last != json_array_get(messages_of(job), 0))
        TRY(is_left_out(job, last, prompt, is_lost, err));
    return first != last && !*is_lost ? is_left_out(job, first, prompt, is_lost, err) : ISOTILE_OK;
}

/* Gives the messages with all instructions as the paragraphs of the first, or NULL. */
static json_t *gather_instructions(const json_t *messages) {
    json_t *gathered = json_array(), *first = NULL, *message;
    struct buf text = {0};
    size_t i;
    json_array_foreach (messages, i, message) {
        const json_t *content = json_object_get(message, "content");
        if (!is_instruction(message)) {
            text.failed |= json_array_append(gathered, message) != 0;
            continue;
        }
        if (!first)
            text.failed |=
                json_array_insert_new(gathered, 0, first = json_copy_members(message)) != 0;
        buf_puts(&text, text.size && json_string_length(content) ? "\n\n" : "");
        buf_append(&text, json_string_value(content), json_string_length(content));
    }
    if (text.failed ||
        json_object_set_new(first, "content", json_stringn(text.data, text.size)) != 0) {
        json_decref(gathered);
        gathered = NULL;
    }
    buf_free(&text);
    return gathered;
}

static isotile_status render_gathered(const struct jinja_job *job, struct chat_prompt *prompt,
                                      isotile_error *err) {
    json_t *gathered = gather_instructions(messages_of(job));
    if (json_object_set_new((json_t *)job->variables, "messages", gathered) != 0)
        return error_no_memory(err);
    return render_either_form(job, prompt, err);
}

/* OpenAI's API takes a developer's message anywhere, and clients begin with several instructions.
 * Any other place of a system message is for the template to refuse. */
static bool may_gather_after_failure(const json_t *messages) {
    for (size_t i = 1; i < json_array_size(messages); i++)
        if (is_developers(json_array_get(messages, i)))
            return true;
    return is_instruction(json_array_get(messages, 0)) &&
           is_instruction(json_array_get(messages, 1));
}

isotile_status adapt_render(const struct jinja_job *job, json_t *own_values,
                            struct chat_prompt *prompt, isotile_error *err) {
    bool may_gather = may_gather_after_failure(messages_of(job)), is_lost;
    if (!signs_quote(job->source, "developer"))
        TRY(rename_developer(messages_of(job), own_values, err));
    isotile_status status = render_either_form(job, prompt, err);
    if (status == ISOTILE_ERR_TEMPLATE && may_gather) {
        TRY(render_gathered(job, prompt, err));
        return check_stranger(job, prompt, err);
    }
    TRY(status);
    TRY(check_stranger(job, prompt, err));
    TRY(loses_instruction(job, prompt, &is_lost, err));
    return is_lost ? render_gathered(job, prompt, err) : ISOTILE_OK;
}
