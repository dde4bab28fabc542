/* job: one of a numbered series of varied requests to the toy model, with a digest of all that it
 * gives: tokens, logprobs, top tokens, text and logits. */
#pragma once

#include "api/toy_model.h"
#include "base/hash.h"

#include <unistd.h>

enum {
    PAGE_BYTES = 5 * 32 * (6 + 16) * 2,
    MAX_JOB_CHOICES = 4
};

/* With several choices, its masks take more than the engine's thread allows. */
#define HARD_GRAMMAR "root ::= [a-z] [a-z]? .{0,2} (.* [a-m] .{12}){1,2}"

struct job {
    int32_t prompt[TOY_CONTEXT];
    size_t n_prompt;
    isotile_sampling sampling;
    const char *gbnf; /* NULL: the reply is free */
    isotile_request *request;
    struct digest digests[MAX_JOB_CHOICES];
    bool has_failed;
};

/* Prompts have up to 289 tokens. Every other one begins like the rest of those. */
static inline void make_job(isotile_engine *engine, struct job *job, uint64_t index) {
    static const char *const stops[] = {"to", "g"};
    static const int32_t stop_tokens[] = {20, 21, 22, 23, 24, 25, 26, 27};
    static const char *const grammars[] = {"root ::= [a-z ]{5,60} \".\"", "root ::= .{3}",
                                           "root ::= (\"to\" | \" go\")* \"é\"{2}", HARD_GRAMMAR};
    uint64_t own = index, common = 99, size = index % 13;
    *job = (struct job){.n_prompt = 1 + size * size * 2};
    for (size_t i = 0; i < job->n_prompt; i++)
        job->prompt[i] = (int32_t)random_below(index % 2 && i < 100 ? &common : &own, TOY_SIZE);
    isotile_sampling *sampling = &job->sampling;
    isotile_sampling_init(engine, sampling, sizeof *sampling);
    sampling->max_tokens = 40;
    sampling->seed = index;
    sampling->has_seed = sampling->ignore_eos = sampling->keep_logits = true;
    sampling->temperature = index % 4 ? 0.75f : 0.0f;
    sampling->top_p = index % 3 ? 1.0f : 0.875f;
    sampling->repetition_penalty = index % 5 ? 1.0f : 1.25f;
    if (index < 13)
        return;
    sampling->max_tokens = 1 + random_below(&own, 70);
    sampling->keep_logits = random_below(&own, 3) == 0;
    sampling->n_choices = random_below(&own, 3) ? 1 : 1 + random_below(&own, MAX_JOB_CHOICES);
    sampling->frequency_penalty = random_below(&own, 3) ? 0.0f : 0.5f;
    sampling->top_logprobs = (uint32_t)random_below(&own, 3);
    sampling->score_prompt = random_below(&own, 5) == 0;
    sampling->prompt_only = sampling->score_prompt && random_below(&own, 3) == 0;
    sampling->min_tokens = random_below(&own, 4);
    sampling->stop = stops;
    sampling->n_stop = random_below(&own, COUNT_OF(stops) + 1);
    sampling->stop_tokens = stop_tokens;
    sampling->n_stop_tokens = random_below(&own, COUNT_OF(stop_tokens) + 1);
    job->gbnf = random_below(&own, 2) ? NULL : grammars[random_below(&own, COUNT_OF(grammars))];
}

/* These note a failure and do not end the test, so that any thread can call them. */
static inline void submit(isotile_engine *engine, struct job *job) {
    memset(job->digests, 0, sizeof job->digests);
    isotile_grammar_options options = {sizeof options, .gbnf = job->gbnf};
    isotile_grammar *grammar = NULL;
    job->has_failed = job->gbnf && isotile_grammar_compile(isotile_engine_tokenizer(engine),
                                                           &options, &grammar, NULL) != ISOTILE_OK;
    job->sampling.grammar = grammar;
    job->has_failed |= isotile_request_open(engine, job->prompt, job->n_prompt, &job->sampling,
                                            &job->request, NULL) != ISOTILE_OK;
    isotile_grammar_close(grammar);
}

static inline void open_job(isotile_engine *engine, struct job *job, uint64_t index) {
    make_job(engine, job, index);
    submit(engine, job);
}

/* Reads one token. Returns false if there is no more. */
static inline bool advance(struct job *job) {
    isotile_output output = {sizeof output};
    if (job->has_failed || isotile_request_wait(job->request, -1) == ISOTILE_REQUEST_DONE)
        return false;
    job->has_failed = isotile_request_next(job->request, &output, NULL) != ISOTILE_OK;
    if (job->has_failed)
        return false;
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add(&hasher, &job->digests[output.choice], DIGEST_BYTES);
    const uint64_t facts[] = {(uint64_t)output.token, output.finish, output.is_prompt, output.rank};
    hasher_add(&hasher, facts, sizeof facts);
    hasher_add(&hasher, &output.logprob, sizeof output.logprob);
    hasher_add_field(&hasher, output.top, output.n_top * sizeof *output.top);
    hasher_add_field(&hasher, output.text, output.n_bytes);
    if (output.logits)
        hasher_add(&hasher, output.logits, TOY_SIZE * sizeof *output.logits);
    job->digests[output.choice] = hasher_finish(&hasher);
    return true;
}

/* Reads the rest and closes the request. A failed job's digest equals no other. */
static inline struct digest finish(struct job *job) {
    while (advance(job))
        continue;
    isotile_request_close(job->request);
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add(&hasher, job->digests, sizeof job->digests);
    hasher_add_u64(&hasher, job->has_failed ? (uint64_t)randombytes_random() + 1 : 0);
    return hasher_finish(&hasher);
}

static inline struct digest run_alone(isotile_engine *engine, uint64_t index) {
    struct job job;
    open_job(engine, &job, index);
    return finish(&job);
}

/* The statistics once every request is closed and the engine has noticed. A leak fails here. */
static inline isotile_engine_stats idle_stats(isotile_engine *engine) {
    isotile_engine_stats stats = {sizeof stats};
    for (size_t n_tries = 0; n_tries < 30000; n_tries++, usleep(1000)) {
        isotile_engine_get_stats(engine, &stats);
        if (stats.n_running + stats.n_waiting + stats.n_pages_used == 0)
            return stats;
    }
    unit_fail(__FILE__, __LINE__, "sequences or pages are left over");
}
