#include "engine/request.h"

#include "base/clock.h"
#include "engine/delivery.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const double interrupt_check_seconds = 0.02;

isotile_sampling request_default_sampling(const struct model_config *config) {
    const struct sampling_defaults *defaults = &config->sampling;
    return (isotile_sampling){.temperature = (float)defaults->temperature,
                              .top_k = (int32_t)defaults->top_k,
                              .top_p = (float)defaults->top_p,
                              .min_p = (float)defaults->min_p,
                              .repetition_penalty = (float)defaults->repetition_penalty,
                              .presence_penalty = (float)defaults->presence_penalty,
                              .frequency_penalty = (float)defaults->frequency_penalty};
}

uint64_t request_random_seed(void) {
    uint64_t bits;
    randombytes_buf(&bits, sizeof bits);
    return bits >> 11;
}

static isotile_status check(const struct engine *engine, const int32_t *prompt, size_t n_prompt,
                            const isotile_sampling *sampling, size_t n_room, isotile_error *err) {
    const struct model_config *config = &engine->model->config;
    size_t context = engine->budget.context;
    if (!engine->driver.has_started)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "only rank 0 takes requests; the others call isotile_engine_follow");
    if (n_prompt == 0)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the prompt is empty; the model needs at least one token to go on from");
    if (n_prompt > n_room || (n_prompt == n_room && !sampling->prompt_only))
        return error_set(err, ISOTILE_ERR_CONTEXT,
                         "the prompt has %zu tokens but the context holds %zu%s; shorten it or %s",
                         n_prompt, context, n_prompt > context ? "" : ", reply included",
                         context < config->longest_context ? "raise --context"
                                                           : "use a model with a longer context");
    if (sampling->n_choices > ISOTILE_MAX_CHOICES)
        return error_set(err, ISOTILE_ERR_INVALID, "a request can have %d choices, not %" PRIu64,
                         ISOTILE_MAX_CHOICES, sampling->n_choices);
    if (sampling->resumed && (sampling->score_prompt || sampling->prompt_only))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "a request cannot resume with score_prompt or prompt_only");
    TRY(picker_check_tokens(prompt, n_prompt, config->n_vocab, "the prompt", err));
    TRY(picker_check_tokens(sampling->stop_tokens, sampling->n_stop_tokens, config->n_vocab,
                            "the list of stop tokens", err));
    return picker_check(sampling, config->n_vocab, err);
}

static isotile_status prepare_choice(struct choice *choice, const int32_t *prompt, size_t n_prompt,
                                     const isotile_sampling *sampling, struct grammar_start grammar,
                                     size_t n_room, isotile_error *err) {
    struct request *request = choice->request;
    struct engine *engine = request->engine;
    struct sequence *sequence = &choice->sequence;
    size_t index = (size_t)(choice - request->choices);
    size_t n_reply =
        min_size(sampling->max_tokens ? sampling->max_tokens : n_room, n_room - n_prompt);
    size_t most_tokens = n_prompt + (sampling->prompt_only ? 0 : n_reply);
    TRY(sequence_init(sequence, prompt, n_prompt, most_tokens, err));
    sequence->calls = &delivery_calls;
    sequence->hold_at = &request->hold_at;
    sequence->counts = &request->counts;
    sequence->wants_logits = sampling->keep_logits;
    sequence->n_hidden = request->pooler ? engine->model->config.width : 0;
    sequence->awaits_store = sampling->await_store;
    sequence->n_saved_pages = index ? sequence_prompt_pages(sequence) : 0;
    if (sampling->score_prompt && index == 0)
        sequence->next_output = min_size(max_size(1, sampling->n_unscored), n_prompt) - 1;
    if (grammar.grammar)
        TRY(guide_create(&engine->guides, grammar,
                         (struct guide_ends){&request->ends, &engine->ends},
                         engine->model->config.n_vocab, request->n_choices, &sequence->guide, err));
    TRY(picker_init(&sequence->picker, sampling, &engine->model->config.sampling,
                    sequence->guide ? NULL : &request->ends, prompt, n_prompt,
                    min_size(most_tokens, engine->model->config.n_vocab), err));
    sequence->picker.settings.seed = sample_choice_seed(request->seed, index);
    struct reply_options text = {sampling->stop,         sampling->n_stop,
                                 sampling->min_tokens,   sampling->keep_stop,
                                 sampling->keep_special, sequence->guide != NULL};
    return reply_create(engine->tokenizer, prompt, n_prompt, &text, &choice->reply, err);
}

/* The tokens take the way of sampled ones, so the penalties, the grammar and the text that is held
 * back are as they were. */
static isotile_status resume(struct choice *choice, isotile_tokens reply, isotile_error *err) {
    struct sequence *sequence = &choice->sequence;
    TRY(picker_check_tokens(reply.ids, reply.n_ids, choice->request->engine->model->config.n_vocab,
                            "a resumed reply", err));
    for (size_t i = 0; i < reply.n_ids; i++) {
        if (choice->has_ended)
            return error_set(
                err, ISOTILE_ERR_INVALID,
                "a resumed reply has %zu tokens, but with these settings it ends after %zu",
                reply.n_ids, i);
        bool goes_on = false;
        struct sample_result result = {.token = reply.ids[i], .logprob = NAN};
        TRY(delivery_post(choice, sequence->next_output++, &result, NULL, &goes_on, err));
        choice->has_ended = !goes_on;
    }
    return ISOTILE_OK;
}

static isotile_status prepare(struct request *request, const int32_t *prompt, size_t n_prompt,
                              const isotile_sampling *sampling, struct grammar_start grammar,
                              size_t n_room, isotile_error *err) {
    if (sampling->cache_salt && !(request->salt = strdup(sampling->cache_salt)))
        return error_no_memory(err);
    TRY(engine_list_ends(request->engine, sampling, &request->ends, err));
    for (size_t i = 0; i < request->n_choices; i++) {
        struct choice *choice = &request->choices[i];
        choice->request = request;
        TRY(prepare_choice(choice, prompt, n_prompt, sampling, grammar, n_room, err));
        if (sampling->resumed)
            TRY(resume(choice, sampling->resumed[i], err));
    }
    return ISOTILE_OK;
}

isotile_status request_open(struct engine *engine, const int32_t *prompt, size_t n_prompt,
                            const isotile_sampling *sampling, struct request_extras extras,
                            struct request **out, isotile_error *err) {
    *out = NULL;
    isotile_error unread;
    err = err ? err : &unread;
    size_t n_room = engine->budget.context + extras.may_fill_context;
    if (!extras.pooler && !model_has_head(engine->model))
        return error_set(
            err, ISOTILE_ERR_UNSUPPORTED,
            "this is an embedding model, which has no head to give tokens with; ask it "
            "for embeddings");
    TRY(check(engine, prompt, n_prompt, sampling, n_room, err));
    size_t n_choices = sampling->prompt_only ? 1 : max_size(1, sampling->n_choices);
    struct request *request = calloc(1, sizeof *request + n_choices * sizeof *request->choices);
    if (!request)
        return error_no_memory(err);
    *request =
        (struct request){.engine = engine,
                         .seed = sampling->has_seed ? sampling->seed : request_random_seed(),
                         .opened = clock_seconds(),
                         .start = {delivery_start, request},
                         .close = {delivery_close, request},
                         .hold_at = extras.is_held ? 0 : SIZE_MAX,
                         .version = engine->version,
                         .shares_nothing = extras.shares_nothing || !engine->has_prefix_cache,
                         .pooler = extras.pooler,
                         .n_unfinished = n_choices,
                         .n_choices = n_choices};
    mailbox_init(&request->mailbox, sampling->notify, sampling->notify_user);
    isotile_status status = prepare(request, prompt, n_prompt, sampling, extras.start, n_room, err);
    if (status != ISOTILE_OK) {
        request->pooler = NULL; /* still the caller's */
        delivery_close(request);
        return status;
    }
    const struct sequence *first = &request->choices[0].sequence;
    if (sampling->resumed ? request->n_unfinished > 0 : first->next_output < sequence_length(first))
        driver_post(&engine->driver, &request->start);
    else
        mailbox_end(&request->mailbox, NULL);
    *out = request;
    return ISOTILE_OK;
}

/* Like a request for one token, it wants the last row, and for a mean all the others too. */
isotile_status request_open_embedding(struct engine *engine, const int32_t *prompt, size_t n_prompt,
                                      const isotile_embedding_options *options,
                                      struct request **out, isotile_error *err) {
    struct request_extras extras = {.may_fill_context = true};
    *out = NULL;
    if (engine->n_ranks > 1)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "embeddings do not work across ranks; run without mpirun");
    TRY(pooler_create(engine->model, options, &extras.pooler, err));
    isotile_sampling sampling = {.max_tokens = 1,
                                 .repetition_penalty = 1,
                                 .score_prompt = extras.pooler->mode == POOLING_MEAN,
                                 .cache_salt = options->cache_salt,
                                 .notify = options->notify,
                                 .notify_user = options->notify_user};
    isotile_status status = request_open(engine, prompt, n_prompt, &sampling, extras, out, err);
    if (status != ISOTILE_OK)
        free(extras.pooler);
    return status;
}

void request_close(struct request *request) {
    if (!request)
        return;
    mailbox_mute(&request->mailbox);
    driver_post(&request->engine->driver, &request->close);
}

isotile_request_state request_wait(struct request *request, double seconds) {
    return mailbox_wait(&request->mailbox, seconds);
}

isotile_status request_next(struct request *request, isotile_output *output, isotile_error *err) {
    /* A signal handler can set a flag, but cannot wake a waiting thread. */
    do {
        if (atomic_exchange(&request->engine->is_interrupted, false))
            return error_set(err, ISOTILE_ERR_CANCELLED, "interrupted");
    } while (request_wait(request, interrupt_check_seconds) == ISOTILE_REQUEST_BUSY);
    TRY(mailbox_take(&request->mailbox, output, err));
    if (output->logits && --request->n_unread_logits < MAX_UNREAD_LOGITS &&
        atomic_exchange(&request->hold_at, SIZE_MAX) == 0)
        driver_post(&request->engine->driver, NULL);
    return ISOTILE_OK;
}

void request_hold_at(struct request *request, size_t position) {
    request->hold_at = position;
}

uint64_t request_seed(const struct request *request) {
    return request->seed;
}

uint64_t request_version(const struct request *request) {
    return request->version;
}

size_t request_cached_tokens(const struct request *request) {
    return request->n_cached;
}

isotile_stored request_stored(const struct request *request) {
    return request->stored;
}

double request_queue_seconds(const struct request *request) {
    return request->queue_seconds;
}

isotile_speculation request_speculation(const struct request *request) {
    const struct draft_counts *counts = &request->counts;
    return (isotile_speculation){0, counts->n_steps, counts->n_drafted, counts->n_verified,
                                 counts->n_accepted};
}
