#include "engine/request.h"

#include "base/clock.h"
#include "engine/mailbox.h"
#include "engine/ranks/assign.h"
#include "text/reply.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    MAX_UNREAD_LOGITS =
        2 * MAX_PROMPT_OUTPUTS /* rows; beyond them a request waits for its reader */
};

static const double interrupt_check_seconds = 0.02;

struct choice {
    struct sequence sequence; /* first, so that a pointer to it is one to the choice */
    struct request *request;
    struct reply *reply;
    bool has_ended; /* in the tokens that it resumed from */
};

struct request {
    struct engine *engine;
    uint64_t seed;
    double opened;
    struct token_list ends;
    struct errand start, close;
    struct mailbox mailbox;
    _Atomic size_t hold_at, n_cached, n_unread_logits;
    _Atomic double queue_seconds;
    _Atomic uint64_t version; /* of the weights */
    char *salt;
    struct draft_counts counts;
    isotile_stored stored; /* final once the mailbox has ended */

    /* The engine's thread has these to itself. */
    struct pipeline *pipeline;
    struct pooler *pooler; /* NULL unless it is for an embedding */
    struct buf text;
    bool shares_nothing, is_waiting, has_begun;
    size_t n_added, n_unfinished, n_choices;
    struct choice choices[];
};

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

/* ---- On the engine's thread ---- */

static void add_choices(struct request *request, size_t end) {
    for (; request->n_added < end; request->n_added++)
        if (!request->choices[request->n_added].has_ended)
            scheduler_add(&request->pipeline->scheduler,
                          &request->choices[request->n_added].sequence, request->n_added);
}

static void remove_choices(struct request *request) {
    for (size_t i = 0; i < request->n_added; i++)
        pipeline_remove(request->pipeline, &request->choices[i].sequence);
}

/* Without the prefix cache, a root of its own still lets the choices share the prompt. A store's
 * roots follow from the weights, and the others from their version. */
static void choose_root(struct request *request) {
    struct digest root;
    if (request->shares_nothing) {
        randombytes_buf(&root, sizeof root);
    } else if (request->engine->porter) {
        root = scheme_root(&request->engine->porter->scheme, request->salt);
    } else {
        struct hasher hasher;
        hasher_init(&hasher);
        hasher_add_u64(&hasher, request->version);
        if (request->salt)
            hasher_add_field(&hasher, request->salt, strlen(request->salt));
        root = hasher_finish(&hasher);
    }
    for (size_t i = 0; i < request->n_choices; i++) {
        request->choices[i].sequence.root_key = root;
        request->choices[i].sequence.keeps_pages = !request->shares_nothing;
    }
}

/* The first choice scores the prompt, and the others join it after that. */
static void start(void *context) {
    struct request *request = context;
    const struct sequence *first = &request->choices[0].sequence;
    struct gate *gate = &request->engine->gate;
    if ((request->is_waiting = gate_holds(gate, &request->start)))
        return;
    if (gate->failure.status) {
        mailbox_end(&request->mailbox, &gate->failure);
        return;
    }
    request->version = request->engine->version;
    choose_root(request);
    request->pipeline =
        assign_rank(request->engine->pipelines, request->engine->n_pipelines, first);
    add_choices(request, first->next_output + 1 < first->n_prompt ? 1 : request->n_choices);
}

static void begin(struct sequence *sequence) {
    struct request *request = ((struct choice *)sequence)->request;
    if (request->has_begun)
        return;
    request->has_begun = true;
    request->n_cached = min_size(sequence->n_computed, sequence->n_prompt);
    request->queue_seconds = clock_seconds() - request->opened;
    request->engine->driver.n_prompt_tokens += sequence->n_prompt;
    request->engine->driver.n_cached_tokens += request->n_cached;
}

static void fail(struct sequence *sequence, const isotile_error *failure) {
    struct request *request = ((struct choice *)sequence)->request;
    remove_choices(request);
    mailbox_end(&request->mailbox, failure);
}

static isotile_status add_token(struct choice *choice, isotile_output *output, struct buf *text,
                                isotile_error *err) {
    struct sequence *sequence = &choice->sequence;
    int32_t token = output->token;
    bool is_end = token_list_has(&choice->request->ends, token), is_complete = is_end;
    if (sequence->guide)
        TRY(guide_accept(sequence->guide, token, &is_complete, err));
    sequence_append(sequence, token);
    choice->request->engine->driver.n_generated_tokens += !output->is_resumed;
    is_complete |= !is_end && reply_add(choice->reply, token, text);
    if (!is_complete && sequence->n_tokens < sequence->most_tokens)
        return ISOTILE_OK;
    reply_finish(choice->reply, text);
    output->finish = is_complete ? ISOTILE_FINISH_STOP : ISOTILE_FINISH_LENGTH;
    return ISOTILE_OK;
}

/* Whichever of the two threads comes second sees both changes, so a wake-up is never lost. */
static void count_unread_logits(struct request *request) {
    if (++request->n_unread_logits < MAX_UNREAD_LOGITS)
        return;
    request->hold_at = 0;
    if (request->n_unread_logits < MAX_UNREAD_LOGITS)
        request->hold_at = SIZE_MAX;
}

static isotile_status post(struct choice *choice, size_t position,
                           const struct sample_result *result, float *logits, bool *goes_on,
                           isotile_error *err) {
    struct request *request = choice->request;
    const struct sequence *sequence = &choice->sequence;
    isotile_output output = {.token = result->token,
                             .logprob = result->logprob,
                             .logits = logits,
                             .choice = (uint32_t)(choice - request->choices),
                             .is_prompt = position + 1 < sequence->n_prompt,
                             .rank = result->rank,
                             .top = result->top,
                             .n_top = result->n_top,
                             .seconds = clock_seconds() - request->opened,
                             .is_resumed = !request->pipeline};
    buf_truncate(&request->text, 0);
    if (!output.is_prompt && add_token(choice, &output, &request->text, err) != ISOTILE_OK) {
        free(logits);
        return err->status;
    }
    if (position + 2 == sequence->n_prompt)
        add_choices(request, request->n_choices);
    output.text = request->text.size ? request->text.data : "";
    output.n_bytes = request->text.size;
    *goes_on = output.finish == ISOTILE_FINISH_NONE && position + 2 < sequence->most_tokens;
    bool is_over = !*goes_on && (!sequence->awaits_store || output.is_resumed);
    request->n_unfinished -= is_over;
    if (logits)
        count_unread_logits(request);
    if (request->text.failed || (sequence->wants_logits && !logits && !output.is_resumed)) {
        free(logits);
        return error_no_memory(err);
    }
    return mailbox_put(&request->mailbox, &output, request->n_unfinished == 0)
               ? ISOTILE_OK
               : error_no_memory(err);
}

/* Takes over the row, which is a hidden state. */
static isotile_status pool(struct request *request, size_t position, float *row, bool *goes_on,
                           isotile_error *err) {
    struct pooler *pooler = request->pooler;
    if (!row)
        return error_no_memory(err);
    pooler_add(pooler, row);
    free(row);
    if ((*goes_on = position + 1 < request->choices->sequence.n_prompt))
        return ISOTILE_OK;
    if (!pooler_finish(pooler))
        return engine_numeric_error(request->engine, position, err);
    isotile_output output = {.text = "",
                             .finish = ISOTILE_FINISH_STOP,
                             .top = &(isotile_logprob){0},
                             .seconds = clock_seconds() - request->opened,
                             .embedding = pooler->embedding,
                             .n_dimensions = pooler->n_dimensions};
    return mailbox_put(&request->mailbox, &output, true) ? ISOTILE_OK : error_no_memory(err);
}

static bool deliver(struct sequence *sequence, size_t position, const struct sample_result *result,
                    float *logits) {
    struct choice *choice = (struct choice *)sequence;
    isotile_error err;
    bool goes_on = false;
    if (result->token == SAMPLE_FAILED) {
        free(logits);
        engine_numeric_error(choice->request->engine, position, &err);
    } else if ((sequence->n_hidden
                    ? pool(choice->request, position, logits, &goes_on, &err)
                    : post(choice, position, result, logits, &goes_on, &err)) == ISOTILE_OK) {
        return goes_on;
    }
    fail(sequence, &err);
    return false;
}

static void stored(struct sequence *sequence, size_t n_blocks, const struct digest *last_key) {
    struct request *request = ((struct choice *)sequence)->request;
    if (n_blocks > request->stored.n_blocks) {
        request->stored.n_blocks = n_blocks;
        hex_encode(last_key, DIGEST_BYTES, request->stored.last_key);
    }
    pipeline_remove(request->pipeline, sequence);
    if (--request->n_unfinished == 0)
        mailbox_end(&request->mailbox, NULL);
}

static void destroy(void *context) {
    struct request *request = context;
    if (request->is_waiting)
        gate_forget(&request->engine->gate, &request->start);
    remove_choices(request);
    for (size_t i = 0; i < request->n_choices; i++) {
        reply_destroy(request->choices[i].reply);
        sequence_free(&request->choices[i].sequence);
    }
    mailbox_free(&request->mailbox);
    buf_free(&request->text);
    free(request->ends.ids);
    free(request->salt);
    free(request->pooler);
    free(request);
}

/* ---- On the caller's thread ---- */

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
    static const struct sequence_calls calls = {begin, deliver, fail, stored};
    struct request *request = choice->request;
    struct engine *engine = request->engine;
    struct sequence *sequence = &choice->sequence;
    size_t index = (size_t)(choice - request->choices);
    size_t n_reply =
        min_size(sampling->max_tokens ? sampling->max_tokens : n_room, n_room - n_prompt);
    size_t most_tokens = n_prompt + (sampling->prompt_only ? 0 : n_reply);
    TRY(sequence_init(sequence, prompt, n_prompt, most_tokens, err));
    sequence->calls = &calls;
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
                "a resumed reply has %zu tokens, but with these settings it ends after "
                "%zu",
                reply.n_ids, i);
        bool goes_on = false;
        struct sample_result result = {.token = reply.ids[i], .logprob = NAN};
        TRY(post(choice, sequence->next_output++, &result, NULL, &goes_on, err));
        choice->has_ended = !goes_on;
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
                         .start = {start, request},
                         .close = {destroy, request},
                         .hold_at = extras.is_held ? 0 : SIZE_MAX,
                         .version = engine->version,
                         .salt = sampling->cache_salt ? strdup(sampling->cache_salt) : NULL,
                         .shares_nothing = extras.shares_nothing || !engine->has_prefix_cache,
                         .pooler = extras.pooler,
                         .n_unfinished = n_choices,
                         .n_choices = n_choices};
    mailbox_init(&request->mailbox, sampling->notify, sampling->notify_user);
    isotile_status status = sampling->cache_salt && !request->salt
                                ? error_no_memory(err)
                                : engine_list_ends(engine, sampling, &request->ends, err);
    for (size_t i = 0; status == ISOTILE_OK && i < n_choices; i++) {
        request->choices[i].request = request;
        status = prepare_choice(&request->choices[i], prompt, n_prompt, sampling, extras.start,
                                n_room, err);
        if (status == ISOTILE_OK && sampling->resumed)
            status = resume(&request->choices[i], sampling->resumed[i], err);
    }
    if (status != ISOTILE_OK) {
        request->pooler = NULL; /* still the caller's */
        destroy(request);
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
