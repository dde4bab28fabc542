#include "faults/calls.h"

#include "base/buf.h"
#include "base/error.h"

#include <stdlib.h>
#include <string.h>

enum {
    N_CHOICES = 2,
    MOST_VOCABULARY = 1024
};

static isotile_engine *engine;

/* What a call has opened so far. */
struct call {
    char **words;
    struct hasher *result;
    char *text;
    int32_t *tokens;
    size_t n_bytes, n_tokens;
    isotile_grammar *grammar;
    isotile_matcher *matcher;
    isotile_request *request;
    isotile_reader *readers[N_CHOICES];
};

static const char *setting(const struct call *call, const char *key) {
    for (char **word = call->words + 1; *word; word++)
        if (str_starts_with(*word, key) && (*word)[strlen(key)] == '=')
            return *word + strlen(key) + 1;
    return NULL;
}

/* ---- The engine ---- */

static isotile_engine_options engine_options(const struct call *call) {
    const char *threads = setting(call, "threads"), *draft = setting(call, "draft");
    return (isotile_engine_options){sizeof(isotile_engine_options),
                                    .n_threads = threads ? strtoul(threads, NULL, 10) : 1,
                                    .context = 1024,
                                    .prefill_chunk = 64,
                                    .max_streams = 4,
                                    .kv_bytes = 4 << 20,
                                    .weights = setting(call, "weights"),
                                    .draft = draft ? draft : "none",
                                    .draft_tokens = draft ? 2 : 0,
                                    .kv_store = setting(call, "store"),
                                    .trace_path = setting(call, "trace"),
                                    .lora = setting(call, "lora")};
}

static isotile_status open_engine(struct call *call, isotile_error *err) {
    isotile_engine_options options = engine_options(call);
    return isotile_engine_open(setting(call, "model"), &options, &engine, err);
}

static isotile_status close_engine(struct call *call UNUSED, isotile_error *err UNUSED) {
    isotile_engine_close(engine);
    engine = NULL;
    return ISOTILE_OK;
}

static isotile_status fingerprint(struct call *call, isotile_error *err) {
    const char *text;
    TRY(isotile_engine_fingerprint(engine, &text, err));
    hasher_add_field(call->result, text, strlen(text));
    return ISOTILE_OK;
}

static isotile_status update(struct call *call, isotile_error *err) {
    isotile_update change = {sizeof change, .model = setting(call, "model"),
                             .lora = setting(call, "lora")};
    return isotile_engine_update(engine, &change, err);
}

/* ---- Prompts and forms ---- */

static isotile_status tokenize(struct call *call, isotile_error *err) {
    const isotile_tokenizer *tokenizer = isotile_engine_tokenizer(engine);
    const char *chat = setting(call, "chat"), *text = setting(call, "text");
    if (chat) {
        isotile_chat_options options = {sizeof options, setting(call, "template"), "2025-03-04",
                                        ISOTILE_DESCRIBE_TOOLS};
        TRY(isotile_render_chat(tokenizer, chat, strlen(chat), &options, &call->text,
                                &call->n_bytes, &call->tokens, &call->n_tokens, err));
    } else {
        TRY(isotile_tokenize(tokenizer, text, strlen(text),
                             ISOTILE_ADD_SPECIAL | ISOTILE_PARSE_SPECIAL, &call->tokens,
                             &call->n_tokens, err));
        TRY(isotile_detokenize(tokenizer, call->tokens, call->n_tokens, &call->text, &call->n_bytes,
                               err));
    }
    hasher_add_field(call->result, call->text, call->n_bytes);
    hasher_add_field(call->result, call->tokens, call->n_tokens * sizeof *call->tokens);
    return ISOTILE_OK;
}

static isotile_status compile(struct call *call, isotile_error *err) {
    const char *choices[] = {setting(call, "choice"), "another"}, *tools = setting(call, "tools");
    isotile_chat_options chat = {sizeof chat, setting(call, "template")};
    isotile_grammar_options options = {sizeof options,
                                       .json_schema = setting(call, "schema"),
                                       .regex = setting(call, "regex"),
                                       .gbnf = setting(call, "gbnf"),
                                       .choices = choices[0] ? choices : NULL,
                                       .n_choices = choices[0] ? COUNT_OF(choices) : 0,
                                       .tools = tools,
                                       .tool_format = setting(call, "format"),
                                       .must_call = tools,
                                       .single_call = tools,
                                       .may_think = setting(call, "template"),
                                       .chat = &chat};
    if (!options.json_schema && !options.regex && !options.gbnf && !options.choices && !tools)
        return ISOTILE_OK;
    return isotile_grammar_compile(isotile_engine_tokenizer(engine), &options, &call->grammar, err);
}

/* Follows the grammar along its highest tokens. */
static isotile_status match(struct call *call, isotile_error *err) {
    TRY(compile(call, err));
    TRY(isotile_matcher_open(call->grammar, NULL, 0, &call->matcher, err));
    for (int i = 0; i < 12; i++) {
        uint32_t mask[MOST_VOCABULARY / 32];
        TRY(isotile_matcher_mask(call->matcher, mask, MOST_VOCABULARY, err));
        hasher_add(call->result, mask, sizeof mask);
        int32_t token = MOST_VOCABULARY - 1;
        while (token >= 0 && !(mask[token / 32] >> token % 32 & 1))
            token--;
        if (token >= 0)
            TRY(isotile_matcher_accept(call->matcher, &token, 1, err));
        hasher_add_u64(call->result, isotile_matcher_get_state(call->matcher));
    }
    return ISOTILE_OK;
}

/* ---- Requests ---- */

static isotile_status take_output(isotile_reader *reader, const isotile_output *output,
                                  struct hasher *choice, isotile_error *err) {
    hasher_add(choice, &output->token, sizeof output->token);
    hasher_add(choice, &output->logprob, sizeof output->logprob);
    hasher_add_field(choice, output->text, output->n_bytes);
    hasher_add_field(choice, output->top, output->n_top * sizeof *output->top);
    hasher_add_u64(choice, output->finish);
    if (output->is_prompt)
        return ISOTILE_OK;
    TRY(isotile_reader_add(reader, output, err));
    for (isotile_piece piece = {sizeof piece}; isotile_reader_next(reader, &piece);) {
        hasher_add_u64(choice, piece.kind);
        hasher_add_field(choice, piece.text, piece.n_bytes);
    }
    return ISOTILE_OK;
}

static isotile_status generate(struct call *call, isotile_error *err) {
    TRY(tokenize(call, err));
    TRY(compile(call, err));
    isotile_sampling sampling;
    isotile_sampling_init(engine, &sampling, sizeof sampling);
    sampling.max_tokens = call->grammar ? 80 : 8;
    sampling.seed = 7;
    sampling.has_seed = true;
    sampling.repetition_penalty = 1.1f;
    sampling.stop = (const char *[]){"never", "nor this"};
    sampling.n_stop = 2;
    sampling.bias_tokens = (int32_t[]){'a'};
    sampling.bias_values = (float[]){3};
    sampling.n_bias = 1;
    sampling.n_choices = N_CHOICES;
    sampling.top_logprobs = 2;
    sampling.score_prompt = sampling.keep_logits = setting(call, "echo");
    sampling.await_store = true;
    sampling.cache_salt = "salt";
    sampling.grammar = call->grammar;
    TRY(isotile_request_open(engine, call->tokens, call->n_tokens, &sampling, &call->request, err));

    struct hasher choices[N_CHOICES];
    for (size_t i = 0; i < N_CHOICES; i++) {
        hasher_init(&choices[i]);
        TRY(isotile_reader_open(isotile_engine_tokenizer(engine), call->tokens, call->n_tokens,
                                &sampling, &call->readers[i], err));
    }
    while (isotile_request_wait(call->request, -1) != ISOTILE_REQUEST_DONE) {
        isotile_output output = {sizeof output};
        TRY(isotile_request_next(call->request, &output, err));
        TRY(take_output(call->readers[output.choice], &output, &choices[output.choice], err));
    }
    for (size_t i = 0; i < N_CHOICES; i++)
        hasher_add(call->result, hasher_finish(&choices[i]).bytes, DIGEST_BYTES);
    return ISOTILE_OK;
}

static isotile_status embed(struct call *call, isotile_error *err) {
    const char *text = setting(call, "text");
    isotile_embedding_options options = {sizeof options, .pooling = setting(call, "pooling")};
    isotile_output output = {sizeof output};
    TRY(isotile_embedding_tokenize(engine, text, strlen(text), &call->tokens, &call->n_tokens,
                                   err));
    TRY(isotile_embedding_open(engine, call->tokens, call->n_tokens, &options, &call->request,
                               err));
    TRY(isotile_request_next(call->request, &output, err));
    hasher_add_field(call->result, output.embedding, output.n_dimensions * sizeof(float));
    return ISOTILE_OK;
}

static bool take_score(void *result, size_t index UNUSED, const float *logits UNUSED,
                       float logprob) {
    hasher_add(result, &logprob, sizeof logprob);
    return true;
}

static isotile_status score(struct call *call, isotile_error *err) {
    TRY(tokenize(call, err));
    return isotile_score(engine, call->tokens, call->n_tokens, take_score, call->result, err);
}

isotile_status calls_make(char **words, struct hasher *result, isotile_error *err) {
    static const struct {
        const char *name;
        isotile_status (*make)(struct call *call, isotile_error *err);
    } calls[] = {{"open", open_engine},  {"close", close_engine}, {"fingerprint", fingerprint},
                 {"update", update},     {"tokenize", tokenize},  {"match", match},
                 {"generate", generate}, {"embed", embed},        {"score", score}};
    struct call call = {words, result};
    isotile_status status = error_set(err, ISOTILE_ERR_INVALID, "there is no call %s", words[0]);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (strcmp(words[0], calls[i].name) == 0)
            status = calls[i].make(&call, err);
    for (size_t i = 0; i < N_CHOICES; i++)
        isotile_reader_close(call.readers[i]);
    isotile_request_close(call.request);
    isotile_matcher_close(call.matcher);
    isotile_grammar_close(call.grammar);
    isotile_free(call.tokens);
    isotile_free(call.text);
    return status;
}
