#include "cli/cli_service.h"

#include "cli/flags.h"
#include "cli/print.h"

#include <string.h>

/* Only a note, since texts need no template, and a template may just dislike this chat. */
static void try_chat(const struct cli_model *model) {
    static const char chat[] = "[{\"role\": \"user\", \"content\": \"Hello\"}]";
    struct prompt prompt = {0};
    isotile_error err;
    if (cli_model_has_template(model) &&
        cli_model_render_request(model, chat, sizeof chat - 1, &prompt, &err) != ISOTILE_OK)
        print_note("isotile: chats may fail: %s", err.message);
    prompt_free(&prompt);
}

/* A name that the library does not know would otherwise fail every request with tools. */
static isotile_status try_tool_format(const struct cli_model *model, const char *name,
                                      isotile_error *err) {
    isotile_grammar_options options = {
        sizeof options, .tools = "[{\"function\": {\"name\": \"f\"}}]", .tool_format = name};
    isotile_grammar *grammar;
    TRY(isotile_grammar_compile(isotile_engine_tokenizer(model->engine), &options, &grammar, err));
    isotile_grammar_close(grammar);
    return ISOTILE_OK;
}

/* A default that the engine refuses would otherwise fail every request. */
static isotile_status try_defaults(const struct cli_model *model, isotile_sampling trial,
                                   isotile_error *err) {
    trial.prompt_only = true;
    isotile_request *request;
    TRY(isotile_request_open(model->engine, &(int32_t){0}, 1, &trial, &request, err));
    isotile_request_close(request);
    return ISOTILE_OK;
}

isotile_status cli_service_open(const struct options *options, struct cli_service *service,
                                isotile_error *err) {
    struct cli_model *model = &service->model;
    TRY(cli_model_open(options, model, err));
    struct service_options settings = {.model_name = options->served_name ? options->served_name
                                                                          : options->model,
                                       .chat = cli_model_chat_options(model),
                                       .tool_format = options->tool_format};
    if (!options->tool_format || strcmp(options->tool_format, "hermes") == 0)
        settings.chat.flags |= ISOTILE_DESCRIBE_TOOLS;
    isotile_sampling_init(model->engine, &settings.defaults, sizeof settings.defaults);
    flags_apply_sampling(options, &settings.defaults);
    if (options->models.n_items <= 1 || !model->info.pooling) /* else it is meant for the others */
        settings.pooling = options->pooling;
    if (model->info.generates)
        TRY(try_defaults(model, settings.defaults, err));
    if (options->tool_format)
        TRY(try_tool_format(model, options->tool_format, err));
    try_chat(model);
    return service_init(&service->service, model->engine, &settings, err);
}

void cli_service_close(struct cli_service *service) {
    service_free(&service->service);
    cli_model_close(&service->model);
}
