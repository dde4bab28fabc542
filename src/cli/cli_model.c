#include "cli/cli_model.h"

#include "base/file.h"
#include "base/utf8.h"
#include "cli/print.h"
#include "cli/progress.h"

#include <stdlib.h>
#include <string.h>

void prompt_free(struct prompt *prompt) {
    isotile_free(prompt->text);
    isotile_free(prompt->tokens);
    *prompt = (struct prompt){0};
}

isotile_status cli_model_read_template(const char *path, struct buf *source, isotile_error *err) {
    TRY(file_read_text(input_path(path), source, err));
    json_t *json;
    if (json_parse_wide(source->data, source->size, "", JSON_WIDE_AS_REAL, &json, err) ==
        ISOTILE_ERR_MEMORY)
        return ISOTILE_ERR_MEMORY;
    bool is_json = json_is_object(json) || json_is_array(json);
    json_decref(json);
    if (is_json || strlen(source->data) != source->size || !strchr(source->data, '{'))
        return error_set(err, ISOTILE_ERR_TEMPLATE, "%s %s; give --template a file of Jinja text",
                         path, is_json ? "is JSON" : "is no template");
    return ISOTILE_OK;
}

/* Comes before the model, so that a mistyped path does not cost a download. */
static isotile_status read_template(const struct options *options, struct cli_model *model,
                                    isotile_error *err) {
    *model = (struct cli_model){.info = {.size = sizeof model->info},
                                .date = options->date,
                                .reasoning_effort = options->reasoning_effort};
    if (!options->template_path)
        return ISOTILE_OK;
    if (!options->template_source)
        return cli_model_read_template(options->template_path, &model->template_source, err);
    buf_puts(&model->template_source, options->template_source);
    return model->template_source.failed ? error_no_memory(err) : ISOTILE_OK;
}

isotile_status cli_model_open(const struct options *options, struct cli_model *model,
                              isotile_error *err) {
    TRY(read_template(options, model, err));
    isotile_engine_options engine = options->engine;
    engine.hub = engine.hub ? engine.hub : &progress_hub_options;
    TRY(isotile_engine_open(options->model, &engine, &model->engine, err));
    progress_clear();
    isotile_error problem;
    if (isotile_engine_check_store(model->engine, &problem) != ISOTILE_OK)
        print_note("isotile: %s; going on without it until it is back", problem.message);
    isotile_engine_get_info(model->engine, &model->info);
    model->tokenizer = isotile_engine_tokenizer(model->engine);
    return ISOTILE_OK;
}

isotile_status cli_model_follow(const struct options *options, isotile_error *err) {
    isotile_engine *engine;
    TRY(isotile_engine_open(options->model, &options->engine, &engine, err));
    isotile_status status = isotile_engine_follow(engine, err);
    isotile_engine_close(engine);
    return status;
}

isotile_status cli_model_open_tokenizer(const struct options *options, struct cli_model *model,
                                        isotile_error *err) {
    TRY(read_template(options, model, err));
    TRY(isotile_tokenizer_open(options->model, &progress_hub_options, &model->own_tokenizer, err));
    progress_clear();
    model->tokenizer = model->own_tokenizer;
    return ISOTILE_OK;
}

void cli_model_close(struct cli_model *model) {
    isotile_error err;
    if (model->engine && isotile_trace_flush(model->engine, &err) != ISOTILE_OK)
        print_note("isotile: %s", err.message);
    isotile_engine_close(model->engine);
    isotile_tokenizer_close(model->own_tokenizer);
    buf_free(&model->template_source);
}

bool cli_model_has_template(const struct cli_model *model) {
    return model->template_source.data || isotile_has_chat_template(model->tokenizer);
}

isotile_status messages_add(json_t *messages, const char *role, const char *text, size_t n_bytes,
                            isotile_error *err) {
    if (utf8_valid_length(text, n_bytes) != n_bytes)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the %s message is not valid UTF-8; check the terminal's encoding", role);
    json_t *message = json_pack("{ss ss%}", "role", role, "content", text, n_bytes);
    return json_array_append_new(messages, message) == 0 ? ISOTILE_OK : error_no_memory(err);
}

isotile_status messages_create(const struct options *options, json_t **messages,
                               isotile_error *err) {
    *messages = json_array();
    if (!*messages)
        return error_no_memory(err);
    if (!options->system)
        return ISOTILE_OK;
    return messages_add(*messages, "system", options->system, strlen(options->system), err);
}

isotile_chat_options cli_model_chat_options(const struct cli_model *model) {
    return (isotile_chat_options){sizeof(isotile_chat_options), model->template_source.data,
                                  model->date, .reasoning_effort = model->reasoning_effort};
}

isotile_status cli_model_render_request(const struct cli_model *model, const char *json,
                                        size_t n_bytes, struct prompt *prompt, isotile_error *err) {
    isotile_chat_options chat = cli_model_chat_options(model);
    return isotile_render_chat(model->tokenizer, json, n_bytes, &chat, &prompt->text,
                               &prompt->n_bytes, &prompt->tokens, &prompt->n_tokens, err);
}

isotile_status cli_model_render_messages(const struct cli_model *model, const json_t *messages,
                                         struct prompt *prompt, isotile_error *err) {
    char *json = json_to_text(messages, JSON_COMPACT);
    isotile_status status = json ? cli_model_render_request(model, json, strlen(json), prompt, err)
                                 : error_no_memory(err);
    free(json);
    return status;
}
