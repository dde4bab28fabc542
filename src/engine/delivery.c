#include "engine/delivery.h"

#include "base/clock.h"
#include "engine/ranks/assign.h"

#include <stdlib.h>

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
void delivery_start(void *context) {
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

isotile_status delivery_post(struct choice *choice, size_t position,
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
    } else if ((sequence->n_hidden ? pool(choice->request, position, logits, &goes_on, &err)
                                   : delivery_post(choice, position, result, logits, &goes_on,
                                                   &err)) == ISOTILE_OK) {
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

const struct sequence_calls delivery_calls = {begin, deliver, fail, stored};

void delivery_close(void *context) {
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
