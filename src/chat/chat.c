/* Renders a request with the template that suits it. */
#include "chat/chat.h"

#include "base/date.h"
#include "chat/adapt.h"
#include "chat/effort.h"
#include "chat/history.h"
#include "chat/plain_tools.h"
#include "chat/request.h"
#include "chat/sequel.h"
#include "chat/template.h"
#include "chat/tool_blame.h"

#include <string.h>

static const json_t *find_source(const struct chat_template *chat, bool has_tools) {
    const json_t *source = has_tools ? json_object_get(chat->sources, "tool_use") : NULL;
    return source ? source : json_object_get(chat->sources, "default");
}

const char *chat_template_source(const struct chat_template *chat, bool has_tools) {
    const char *source = json_string_value(find_source(chat, has_tools));
    return source ? source : "";
}

static isotile_status choose_source(const struct chat_template *chat, struct jinja_job *job,
                                    isotile_error *err) {
    if (chat->problem.status != ISOTILE_OK)
        return error_set(err, ISOTILE_ERR_TEMPLATE,
                         "the model's chat template cannot be read: %s; repair the file or give a "
                         "template with --template FILE",
                         chat->problem.message);
    const json_t *source = find_source(chat, json_member(job->variables, "tools"));
    if (!source)
        return error_set(err, ISOTILE_ERR_TEMPLATE,
                         "the model has no %schat template; give one with --template FILE, or send "
                         "a plain prompt (run --raw, or /v1/completions)",
                         chat_template_exists(chat) ? "default " : "");
    job->source = json_string_value(source);
    job->source_bytes = json_string_length(source);
    return ISOTILE_OK;
}

/* The special tokens are the template's own text. */
static isotile_status add_tokens(const struct chat_template *chat, json_t *variables,
                                 json_t *own_values, isotile_error *err) {
    const char *name;
    json_t *token;
    json_object_foreach (chat->tokens, name, token) {
        json_t *copy = json_deep_copy(token); /* other threads render too */
        if (json_object_set_new(variables, name, copy) != 0 ||
            json_array_append(own_values, copy) != 0)
            return error_no_memory(err);
    }
    return ISOTILE_OK;
}

static isotile_status render(const struct chat_template *chat, struct jinja_job *job,
                             const json_t *effort, uint64_t flags, struct chat_prompt *prompt,
                             isotile_error *err) {
    json_t *variables = (json_t *)job->variables, *own_values = (json_t *)job->own_values;
    if (!job->source)
        TRY(choose_source(chat, job, err));
    TRY(effort_add_variables(job->source, effort, variables, err));
    TRY(history_fit(job->source, variables, err));
    if (flags & ISOTILE_DESCRIBE_TOOLS)
        TRY(plain_tools_add(job->source, variables, own_values, err));
    isotile_status status = adapt_render(job, own_values, prompt, err);
    if (status == ISOTILE_ERR_TEMPLATE) {
        error_prefix(err, "chat template");
        return tool_blame(job, err);
    }
    TRY(status);
    history_reopen_turn(job->source, variables, prompt);
    return prompt->text.failed || prompt->is_data.failed ? error_no_memory(err) : ISOTILE_OK;
}

isotile_status chat_render(const struct chat_template *chat, const json_t *request,
                           const char *template_source, const char *date, uint64_t flags,
                           struct chat_prompt *prompt, isotile_error *err) {
    json_t *variables = json_object(), *own_values = json_array();
    struct jinja_job job = {.source = template_source,
                            .source_bytes = template_source ? strlen(template_source) : 0,
                            .variables = variables,
                            .own_values = own_values};
    isotile_status status =
        variables && own_values ? date_now(date, &job.now, err) : error_no_memory(err);
    if (status == ISOTILE_OK)
        status = add_tokens(chat, variables, own_values, err);
    if (status == ISOTILE_OK)
        status = chat_request_variables(request, variables, own_values, err);
    bool goes_on = json_is_true(json_member(request, "continue_final_message"));
    if (status == ISOTILE_OK && goes_on)
        status = sequel_mark(request, variables, err);
    if (status == ISOTILE_OK)
        status = render(chat, &job, json_member(request, "reasoning_effort"), flags, prompt, err);
    if (status == ISOTILE_OK && goes_on)
        status = sequel_cut(prompt, err);
    json_decref(variables);
    json_decref(own_values);
    return status;
}

void chat_prompt_free(struct chat_prompt *prompt) {
    buf_free(&prompt->text);
    buf_free(&prompt->is_data);
}
