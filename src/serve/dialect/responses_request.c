/* A request of /v1/responses, but for its input and its tools. */
#include "serve/dialect/responses.h"
#include "serve/dialect/turn.h"

static bool read_format(struct translation *t, const struct node *format) {
    struct node type = node_member(format, "type");
    if (!node_check_object(format) || !node_check_name(&type) ||
        !node_check_word(&type, "text, json_object, json_schema"))
        return false;
    if (node_has_type(format, "json_schema"))
        return translation_read_schema(t, format);
    translation_set(t, "response_format", json_pack("{sO}", "type", type.json), format);
    return true;
}

static bool read_text(struct translation *t, const struct node *text) {
    struct node format = node_member(text, "format"), verbosity = node_member(text, "verbosity");
    if (!node_check_object(text) || !node_check_word(&verbosity, "low, medium, high"))
        return false;
    if (verbosity.json && !json_is_word(verbosity.json, "medium"))
        translation_ignore(t, &verbosity);
    return !format.json || read_format(t, &format);
}

static bool read_reasoning(struct translation *t, const struct node *reasoning) {
    struct node effort = node_member(reasoning, "effort");
    if (effort.json)
        translation_set(t, "reasoning_effort", json_incref(effort.json), &effort);
    return node_check_object(reasoning);
}

/* The others are parts of items that we never write. */
static bool read_inclusion(struct translation *t, const struct node *name) {
    t->seals_thoughts |= json_is_word(name->json, "reasoning.encrypted_content");
    if (json_is_word(name->json, "message.output_text.logprobs"))
        translation_put(t, t->chat.json, "logprobs", json_true());
    return node_check_string(name);
}

static bool read_include(struct translation *t, const struct node *include) {
    return translation_read_each(t, include, read_inclusion);
}

static bool read_top_logprobs(struct translation *t, const struct node *count) {
    translation_set(t, "top_logprobs", json_incref(count->json), count);
    if (json_number_value(count->json) > 0)
        translation_put(t, t->chat.json, "logprobs", json_true());
    return true;
}

/* With either, a prompt that does not fit is refused. */
static bool read_truncation(struct translation *t UNUSED, const struct node *truncation) {
    return node_check_word(truncation, "auto, disabled");
}

static const struct member members[] = {
    {"previous_response_id", .refusal = NO_STATE},
    {"conversation", .refusal = NO_STATE},
    {"background", .refusal = "this server keeps no state, so nothing could be fetched later; "
                              "wait for the reply, or stream it"},
    {"prompt", .refusal = "this server keeps no prompts; send `instructions` and `input`"},
    {"context_management", .refusal = NO_COMPACTION},

    {"tools", responses_read_tools},
    {"parallel_tool_calls", .chat_name = "parallel_tool_calls"},
    {"tool_choice", responses_read_tool_choice},
    {"instructions", responses_read_instructions},
    {"input", responses_read_input},
    {"text", read_text},
    {"reasoning", read_reasoning},
    {"include", read_include},
    {"top_logprobs", read_top_logprobs},
    {"truncation", read_truncation},
    {"max_output_tokens", .chat_name = "max_tokens"},

    {"max_tool_calls"}, /* of built-in tools */
    {"stream_options"},
    {"client_metadata"},
};

bool responses_translate(struct translation *t) {
    const struct node request = {t->request, t->fault};
    struct node input = node_member(&request, "input");
    translation_note_origin(t, &input, "messages");
    if (!translation_read_members(t, members, COUNT_OF(members)))
        return false;
    return turn_count(t) > 0 ||
           node_must_be(&input, "a string, or an array with at least one message");
}
