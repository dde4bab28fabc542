#include "serve/refusals.h"

#include <string.h>

static const struct {
    const char *name;
    const char *harmless; /* the JSON of a value that changes nothing */
    const char *instead;
    bool is_media;
} refusals[] = {
    /* Images and audio, as various servers take them */
    {"audio", .is_media = true},
    {"audio_data", "[]", .is_media = true},
    {"image_data", "[]", .is_media = true},
    {"images", "[]", .is_media = true},
    {"modalities", "[\"text\"]", .is_media = true},
    {"multi_modal_data", "{}", .is_media = true},
    {"video_data", "[]", .is_media = true},
    /* OpenAI */
    {"function_call", "\"none\"", "tool_choice"},
    {"functions", "[]", "tools"},
    {"moderation"},
    {"suffix", "\"\""},
    {"verbosity", "\"medium\""},
    {"web_search_options"},
    /* vLLM */
    {"allowed_token_ids", NULL, "logit_bias"},
    {"bad_words", "[]", "logit_bias"},
    {"chat_template", NULL, "the server's --template"},
    {"early_stopping", "false"},
    {"embed_dtype", "\"float32\""},
    {"guided_whitespace_pattern"},
    {"include_reasoning", "true"},
    {"length_penalty", "1"},
    {"logits_processors", "[]"},
    {"lora_request"},
    {"prompt_embeds"},
    {"prompt_logprobs", NULL, "it on /v1/completions"},
    {"return_tokens_as_token_ids", "false", "return_token_ids"},
    {"structural_tag"},
    {"truncate_prompt_tokens"},
    {"use_activation", "true", "normalize"},
    {"use_beam_search", "false"},
    /* llama.cpp and its relatives */
    {"dry_multiplier", "0"},
    {"dynatemp_range", "0"},
    {"grammar_lazy", "false"},
    {"lora", "[]"},
    {"mirostat", "0"},
    {"mirostat_mode", "0"},
    {"n_predict", NULL, "max_tokens"},
    {"n_probs", "0", "logprobs"},
    {"repeat_last_n", "-1"},
    {"repeat_penalty", "1", "repetition_penalty"},
    {"samplers"},
    {"tfs_z", "1"},
    {"top_a", "0"},
    {"top_n_sigma", "-1"},
    {"typical_p", "1"},
    {"xtc_probability", "0"},
    /* Ollama, TGI, transformers and others */
    {"do_sample", "true", "temperature"},
    {"enable_thinking", NULL, "reasoning_effort or chat_template_kwargs"},
    {"extra_body", "{}", "its members in the request itself"},
    {"format", "\"\"", "response_format"},
    {"max_new_tokens", NULL, "max_tokens"},
    {"max_output_tokens", NULL, "max_tokens"},
    {"no_repeat_ngram_size", "0"},
    {"num_beams", "1"},
    {"num_predict", NULL, "max_tokens"},
    {"options", "{}"},
    {"parameters", "{}"},
    {"reasoning", NULL, "reasoning_effort"},
    {"regex", NULL, "structured_outputs"},
    {"stop_sequences", "[]", "stop"},
    {"system", NULL, "a system message"},
    {"temp", NULL, "temperature"},
    {"think", NULL, "reasoning_effort"},
};

static bool is_equal(const json_t *expected, const json_t *value) {
    return json_is_number(expected) && json_is_number(value)
               ? json_number_value(expected) == json_number_value(value)
               : json_equal(expected, value);
}

enum refusal refusal_check(const char *name, const json_t *value, struct fault *fault) {
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        const char *harmless = refusals[i].harmless, *instead = refusals[i].instead;
        if (strcmp(name, refusals[i].name) != 0)
            continue;
        json_t *expected = harmless ? json_parse_or_null(harmless, strlen(harmless)) : NULL;
        if (harmless && !expected) {
            (void)fault_no_memory(fault);
            return REFUSAL_REFUSED;
        }
        bool is_harmless = is_equal(expected, value);
        json_decref(expected);
        if (is_harmless)
            return REFUSAL_HARMLESS;
        const char *otherwise =
            refusals[i].is_media ? "leave out images, audio and video, as the model has only text"
                                 : "leave it out";
        (void)fault_set(fault, HTTP_BAD_REQUEST, name, "unsupported_parameter",
                        "`%s` is not supported%s%s; %s%s", name, harmless ? ", other than as " : "",
                        harmless ? harmless : "", instead ? "use " : otherwise,
                        instead ? instead : "");
        return REFUSAL_REFUSED;
    }
    return REFUSAL_UNKNOWN;
}
