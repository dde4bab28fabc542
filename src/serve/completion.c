#include "serve/completion.h"

#include "base/hash.h"
#include "serve/completion_reply.h"
#include "serve/constraint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MAX_ECHOED = 1 << 22 /* prompt tokens and logprobs in one reply; each takes tens of bytes */
};

/* ---- Parts ---- */

void completion_ring(void *doorbell) {
    doorbell_ring(*(const struct doorbell *)doorbell);
}

/* Logprobs come only with a fresh run, so a request that needs those of its prompt, or all of its
 * own once more at the end, is generated again. */
static bool open_request(struct completion *completion, struct part *part, struct fault *fault) {
    const struct token_prompt *prompt = part->choices->prompt;
    isotile_sampling sampling = completion->params.sampling;
    bool runs_again = sampling.score_prompt || sampling.prompt_only ||
                      (completion->dialect && completion->params.logprobs);
    sampling.keep_stop |= completion->dialect != NULL; /* for the transcript */
    isotile_tokens resumed[ISOTILE_MAX_CHOICES];
    for (size_t c = 0; c < n_choices(completion); c++) {
        struct progress progress = progress_of(completion, part->choices[c].index);
        resumed[c] = progress.tokens;
        if (progress.tokens.n_ids == 0)
            continue;
        sampling.resumed = runs_again ? NULL : resumed;
        part->n_cached = progress.n_cached;
        part->has_output = true;
    }
    completion->usage.n_cached += part->n_cached;
    isotile_status status =
        isotile_request_open(completion->service->engine, prompt->tokens, prompt->n_tokens,
                             &sampling, &part->request, &fault->err);
    return fault_check(fault, status, NULL);
}

static struct choice *create_choices(struct completion *completion, size_t p) {
    size_t n = n_choices(completion);
    struct choice *choices = arena_array(&completion->params.arena, n, sizeof *choices);
    for (size_t c = 0; choices && c < n; c++)
        choice_init(&choices[c], &completion->params, completion->service->tokenizer,
                    &completion->prompts[p], p * n + c, completion->dialect != NULL);
    return choices;
}

/* No more prompts of a list are queued than could run, so that a long list shuts nobody out. */
static bool open_parts(struct completion *completion, struct fault *fault) {
    size_t most_open = div_up(completion->service->info.max_streams, n_choices(completion));
    for (; completion->n_opened < min_size(completion->n_parts, completion->n_closed + most_open);
         completion->n_opened++) {
        struct part *part = &completion->parts[completion->n_opened];
        if (!(part->choices = create_choices(completion, completion->n_opened)))
            return fault_no_memory(fault);
        if (!open_request(completion, part, fault))
            return false;
    }
    return true;
}

static void close_part(struct completion *completion, struct part *part) {
    struct metrics *metrics = &completion->service->metrics;
    size_t longest = 0;
    for (size_t c = 0; c < n_choices(completion); c++) {
        choice_observe(&part->choices[c], metrics, isotile_request_queue_seconds(part->request));
        longest = max_size(longest, part->choices[c].n_tokens);
    }
    metrics_observe(metrics, MEASURE_LONGEST_REPLY, (double)longest);
    isotile_request_close(part->request);
    part->request = NULL;
    completion->n_closed++;
}

static void take_output(struct completion *completion, struct part *part,
                        const isotile_output *output, struct buf *out) {
    if (!part->has_output)
        completion->usage.n_cached += part->n_cached = isotile_request_cached_tokens(part->request);
    part->has_output = true;
    if (output->is_prompt) {
        for (size_t c = 0; c < n_choices(completion); c++)
            choice_add(&part->choices[c], output);
        return;
    }
    struct choice *choice = &part->choices[output->choice];
    if (completion->relay && completion->params.stream)
        relay_note_token(&choice->unmarked, output->token);
    if (!output->is_resumed)
        metrics_observe(&completion->service->metrics,
                        choice->n_tokens ? MEASURE_TOKEN_GAP : MEASURE_FIRST_TOKEN,
                        output->seconds - choice->last_seconds);
    size_t n_reasoning = choice->message.n_thought_tokens;
    choice_add(choice, output);
    completion->usage.n_generated++;
    completion->usage.n_reasoning += choice->message.n_thought_tokens - n_reasoning;
    if (completion->dialect) {
        transcript_add(&completion->transcript, output, part->n_cached, out);
        completion_write_events(completion, out);
    } else if (choice_has_news(choice)) {
        completion_write_chunk(completion, choice, out);
    }
}

static bool poll_part(struct completion *completion, struct part *part, struct buf *out,
                      struct fault *fault) {
    isotile_request_state state;
    while ((state = isotile_request_wait(part->request, 0)) == ISOTILE_REQUEST_READY) {
        isotile_output output = {.size = sizeof output};
        isotile_status status = isotile_request_next(part->request, &output, &fault->err);
        status = status ? status
                        : service_check_version(&completion->edition, part->request, &fault->err);
        /* A dialect has no word for it, and a router can go on elsewhere. */
        if (status == ISOTILE_ERR_ABORTED && !completion->dialect && !completion->relay) {
            completion->is_aborted = true;
            return true;
        }
        if (!fault_check(fault, status, NULL))
            return false;
        take_output(completion, part, &output, out);
    }
    if (state == ISOTILE_REQUEST_BUSY)
        return true;
    for (size_t c = 0; completion->params.sampling.prompt_only && c < n_choices(completion); c++) {
        part->choices[c].finish = ISOTILE_FINISH_LENGTH;
        completion_write_chunk(completion, &part->choices[c], out);
    }
    close_part(completion, part);
    return open_parts(completion, fault);
}

/* Ends the choices that have not ended, also those of prompts whose turn has not come. */
static bool abort_parts(struct completion *completion, struct buf *out, struct fault *fault) {
    for (size_t p = completion->first_open; p < completion->n_parts; p++) {
        struct part *part = &completion->parts[p];
        if (!part->choices && !(part->choices = create_choices(completion, p)))
            return fault_no_memory(fault);
        for (struct choice *c = part->choices; c < part->choices + n_choices(completion); c++) {
            c->is_aborted = c->finish == ISOTILE_FINISH_NONE;
            if (c->is_aborted)
                completion_write_chunk(completion, c, out);
        }
        if (part->request)
            close_part(completion, part);
    }
    completion->n_opened = completion->n_closed = completion->n_parts;
    return true;
}

/* ---- The whole ---- */

static bool take_body(struct completion *completion, const struct body *body, struct fault *fault) {
    if (completion->dialect &&
        !translation_make(completion->dialect, body, false, &completion->translation, fault))
        return false;
    body = completion->dialect ? &completion->translation.chat : body;
    completion->body = (struct body){json_incref(body->json), json_incref(body->exact)};
    return true;
}

/* Yields false. */
static bool blame(const struct completion *completion, struct fault *fault) {
    return completion->dialect && translation_blame(&completion->translation, fault);
}

static void free_request(struct completion *completion) {
    params_free(&completion->params);
    body_free(&completion->body);
    translation_free(&completion->translation);
}

/* Gives the request its prompts, its id and its seed, which all prompts share. */
static bool read_request(struct completion *completion, enum endpoint endpoint,
                         struct fault *fault) {
    struct params *params = &completion->params;
    completion->edition = service_edition(completion->service);
    if (!params_read(completion->service, endpoint, &completion->body, params, fault))
        return false;
    if (completion->relay) {
        const struct plan *plan = &completion->relay->plan;
        if (strcmp(plan->identity, completion->edition.identity) != 0)
            return fault_set(fault, HTTP_CONFLICT, NULL, "other_identity",
                             "the request was planned for another model or other settings");
        snprintf(completion->id, sizeof completion->id, "%s", plan->id);
        completion->created = plan->created;
        params->sampling.seed = plan->seed;
        params->planned = plan->prompts;
        params->n_planned = plan->n_prompts;
    } else {
        hex_random(COMPLETION_ID_BYTES, completion->id);
        completion->created = time(NULL);
        params->sampling.seed =
            params->sampling.has_seed ? params->sampling.seed : isotile_random_seed();
    }
    params->sampling.has_seed = true;
    return prompts_read(completion->service, params, &completion->prompts, &completion->n_parts,
                        fault);
}

static bool write_plan(struct completion *completion, struct buf *out, struct fault *fault) {
    struct params *params = &completion->params;
    isotile_tokens *prompts = arena_array(&params->arena, completion->n_parts, sizeof *prompts);
    if (!prompts)
        return fault_no_memory(fault);
    for (size_t p = 0; p < completion->n_parts; p++)
        prompts[p] =
            (isotile_tokens){completion->prompts[p].tokens, completion->prompts[p].n_tokens};
    plan_write(&(struct plan){.identity = completion->edition.identity,
                              .id = completion->id,
                              .salt = params->sampling.cache_salt,
                              .created = completion->created,
                              .seed = params->sampling.seed,
                              .prompts = prompts,
                              .n_prompts = completion->n_parts,
                              .n_choices = n_choices(completion),
                              .is_streamed = params->stream,
                              .uses_cache =
                                  !params->sampling.score_prompt && !params->sampling.prompt_only},
               out);
    return true;
}

bool completion_plan(struct service *service, enum endpoint endpoint, const struct dialect *dialect,
                     const struct body *body, struct buf *out, struct fault *fault) {
    struct completion completion = {service, dialect};
    bool is_sound = take_body(&completion, body, fault) &&
                    (read_request(&completion, endpoint, fault) || blame(&completion, fault)) &&
                    write_plan(&completion, out, fault);
    free_request(&completion);
    return is_sound;
}

static bool prepare(struct completion *completion, enum endpoint endpoint, struct fault *fault) {
    struct params *params = &completion->params;
    isotile_sampling *sampling = &params->sampling;
    if (!read_request(completion, endpoint, fault) ||
        !constraint_compile(completion->service, params, &completion->body, &completion->grammar,
                            fault))
        return false;
    sampling->grammar = completion->grammar;
    for (size_t p = 0; p < completion->n_parts; p++)
        completion->usage.n_prompt += completion->prompts[p].n_tokens;
    bool repeats_prompt = params->echo || params->prompt_logprobs ||
                          (params->return_token_ids && !is_chat(completion));
    size_t n_per_token = 1 + (sampling->score_prompt ? sampling->top_logprobs : 0);
    if (repeats_prompt &&
        completion->usage.n_prompt * sampling->n_choices * n_per_token > MAX_ECHOED)
        return fault_invalid(fault,
                             params->echo              ? "echo"
                             : params->prompt_logprobs ? "prompt_logprobs"
                                                       : "return_token_ids",
                             "the reply would echo more than %d tokens and logprobs; send the "
                             "prompts in parts, or lower `n` or `logprobs`",
                             MAX_ECHOED);
    sampling->notify = completion_ring;
    sampling->notify_user = &completion->doorbell;
    completion->parts = arena_array(&params->arena, completion->n_parts, sizeof *completion->parts);
    return completion->parts ? open_parts(completion, fault) : fault_no_memory(fault);
}

static void open_transcript(struct completion *completion) {
    completion->transcript =
        (struct transcript){completion->dialect, &completion->translation,
                            completion->service, completion->edition.fingerprint,
                            &completion->params, completion->prompts,
                            completion->id,      completion->created};
    transcript_open(&completion->transcript);
    translation_list_ignored(&completion->translation, &completion->params.unknown);
}

bool completion_open(struct service *service, enum endpoint endpoint, const struct dialect *dialect,
                     const struct body *body, const struct relay *relay, struct doorbell doorbell,
                     struct completion **out, struct fault *fault) {
    struct completion *completion = calloc(1, sizeof *completion);
    if (!completion)
        return fault_no_memory(fault);
    *completion = (struct completion){service, dialect, .relay = relay, .doorbell = doorbell};
    if (!take_body(completion, body, fault) ||
        !(prepare(completion, endpoint, fault) || blame(completion, fault))) {
        completion_close(completion);
        return false;
    }
    if (dialect)
        open_transcript(completion);
    *out = completion;
    return true;
}

void completion_close(struct completion *completion) {
    if (!completion)
        return;
    for (size_t p = 0; completion->parts && p < completion->n_parts; p++) {
        struct part *part = &completion->parts[p];
        if (part->request)
            close_part(completion, part);
        for (size_t c = 0; part->choices && c < n_choices(completion); c++)
            choice_free(&part->choices[c]);
    }
    transcript_free(&completion->transcript);
    isotile_grammar_close(completion->grammar);
    free_request(completion);
    free(completion);
}

bool completion_has_opened_all(const struct completion *completion) {
    return completion->n_opened == completion->n_parts;
}

const struct params *completion_params(const struct completion *completion) {
    return &completion->params;
}

struct usage completion_usage(const struct completion *completion) {
    return completion->usage;
}

size_t completion_count_events(const struct completion *completion) {
    return completion->transcript.n_events;
}

enum completion_state completion_poll(struct completion *completion, struct buf *out,
                                      struct fault *fault) {
    if (!completion->has_greeted)
        completion_write_start(completion, out);
    completion->has_greeted = true;
    for (size_t p = completion->first_open; p < completion->n_opened; p++) {
        struct part *part = &completion->parts[p];
        if (part->request && !poll_part(completion, part, out, fault))
            return COMPLETION_FAILED;
        completion->first_open += p == completion->first_open && !part->request;
    }
    if (completion->is_aborted && !abort_parts(completion, out, fault))
        return COMPLETION_FAILED;
    bool is_done = completion->n_closed == completion->n_parts;
    if (is_done)
        completion_write_end(completion, out);
    if (out->failed && !fault_no_memory(fault))
        return COMPLETION_FAILED;
    return is_done ? COMPLETION_DONE : COMPLETION_BUSY;
}
