#include "cli/verify_job.h"

enum {
    N_OTHERS = 7
};

static const char schema[] =
    "{\"type\": \"object\", \"required\": [\"tide\", \"depths\", \"port\"], \"properties\": {"
    "\"tide\": {\"enum\": [\"ebb\", \"flood\"]},"
    "\"depths\": {\"type\": \"array\", \"items\": {\"type\": \"integer\"}, \"minItems\": 2},"
    "\"port\": {\"type\": \"string\"}}}";

/* The longest crosses pages and an attention segment. Five choices all grow into a second page,
 * so that a tiny cache preempts some, with a grammar and without. */
static const struct job {
    size_t n_prompt, n_reply, n_choices;
    float temperature, top_p, repetition_penalty;
    int32_t top_k;
    const char *json_schema, *regex;
    bool has_favourites;
} jobs[N_VERIFY_JOBS] = {
    {5, 3, 1, 0.75f, 0.875f, 1.125f, 0},
    {250, 14, 1, 0, 1, 1, 0},
    {27, 10, 5, 1, 1, 1, 0},
    {60, 10, 1, 1.25f, 0.9375f, 1.25f, 40},
    {27, 10, 5, 1.5f, 1, 1, 0, .json_schema = schema},
    {9, 10, 1, 1, 0.875f, 1, 20, .regex = "[A-Z][a-z]{2,5} [0-9]{2}"},
};

/* The biases leave two tokens, and at this temperature the model hardly shifts their
 * odds of 7:1. */
static const int32_t favourite_tokens[] = {0, 1};
static const float favourite_biases[] = {100, 80};
static const struct job echo_job = {12, 48, 2, 10, 1, 1, 2, .has_favourites = true};

/* Prompts are made of token ids, so that they are the same length with any tokenizer. */
static isotile_status open_request(isotile_engine *engine, const struct job *job, size_t index,
                                   isotile_request **request, isotile_error *err) {
    isotile_engine_info info = {.size = sizeof info};
    isotile_engine_get_info(engine, &info);
    int32_t prompt[VERIFY_MAX_TOKENS];
    size_t n_prompt = index < N_VERIFY_JOBS ? job->n_prompt : index;
    n_prompt = min_size(n_prompt, info.context - min_size(info.context - 1, job->n_reply));
    for (size_t i = 0; i < n_prompt; i++)
        prompt[i] = (int32_t)((index * 577 + i * i * 31 + 300) % min_size(info.n_vocab, 20000));
    isotile_sampling sampling = {.size = sizeof sampling,
                                 .max_tokens = job->n_reply,
                                 .seed = index,
                                 .has_seed = true,
                                 .ignore_eos = true,
                                 .keep_logits = true,
                                 .temperature = job->temperature,
                                 .top_k = job->top_k,
                                 .top_p = job->top_p,
                                 .repetition_penalty = job->repetition_penalty,
                                 .n_choices = job->n_choices};
    if (job->has_favourites) {
        sampling.bias_tokens = favourite_tokens;
        sampling.bias_values = favourite_biases;
        sampling.n_bias = min_size(COUNT_OF(favourite_tokens), info.n_vocab);
    }
    isotile_grammar_options form = {sizeof form, .json_schema = job->json_schema,
                                    .regex = job->regex};
    isotile_grammar *grammar = NULL;
    if (job->json_schema || job->regex)
        TRY(isotile_grammar_compile(isotile_engine_tokenizer(engine), &form, &grammar, err));
    sampling.grammar = grammar;
    isotile_status status = isotile_request_open(engine, prompt, n_prompt, &sampling, request, err);
    isotile_grammar_close(grammar);
    return status;
}

static isotile_status open_job(isotile_engine *engine, size_t index, isotile_request **request,
                               isotile_error *err) {
    return open_request(engine, &jobs[index % N_VERIFY_JOBS], index, request, err);
}

/* Choices come mixed, so each output is hashed with its place, and the hashes are combined in a way
 * that has no order. */
static isotile_status read_job(isotile_engine *engine, isotile_request *request,
                               struct digest *digest, isotile_error *err) {
    isotile_engine_info info = {.size = sizeof info};
    isotile_engine_get_info(engine, &info);
    uint64_t n_tokens[ISOTILE_MAX_CHOICES] = {0};
    *digest = (struct digest){0};
    while (isotile_request_wait(request, -1) == ISOTILE_REQUEST_READY) {
        isotile_output output = {.size = sizeof output};
        TRY(isotile_request_next(request, &output, err));
        const uint64_t place[] = {output.choice, n_tokens[output.choice]++, (uint64_t)output.token};
        struct hasher hasher;
        hasher_init(&hasher);
        hasher_add(&hasher, place, sizeof place);
        hasher_add(&hasher, &output.logprob, sizeof output.logprob);
        hasher_add(&hasher, output.logits, info.n_vocab * sizeof *output.logits);
        struct digest own = hasher_finish(&hasher);
        for (size_t i = 0; i < DIGEST_BYTES; i++)
            digest->bytes[i] ^= own.bytes[i];
    }
    return ISOTILE_OK;
}

/* Requests from N_VERIFY_JOBS on are the others of a crowd. */
static isotile_status run(isotile_engine *engine, enum verify_manner manner,
                          isotile_request **requests, struct digest *digests, isotile_error *err) {
    size_t n_jobs = manner == FIRST_ONLY ? 1 : N_VERIFY_JOBS;
    size_t n_early = manner == IN_A_CROWD ? n_jobs + N_OTHERS : manner == TOGETHER ? n_jobs : 0;
    for (size_t i = 0; i < n_early; i++) {
        size_t index = manner == IN_A_CROWD ? (i * 7 + 5) % n_early : i;
        TRY(open_job(engine, index, &requests[index], err));
    }
    for (size_t i = 0; i < n_jobs; i++) {
        if (!requests[i])
            TRY(open_job(engine, i, &requests[i], err));
        TRY(read_job(engine, requests[i], &digests[i], err));
        isotile_request_close(requests[N_VERIFY_JOBS + i]);
        requests[N_VERIFY_JOBS + i] = NULL;
    }
    return ISOTILE_OK;
}

isotile_status verify_run_jobs(isotile_engine *engine, enum verify_manner manner,
                               struct digest digests[N_VERIFY_JOBS], isotile_error *err) {
    isotile_status status = ISOTILE_OK;
    for (size_t round = 0; status == ISOTILE_OK && round <= (manner == TWICE); round++) {
        isotile_request *requests[N_VERIFY_JOBS + N_OTHERS] = {0};
        status = run(engine, manner, requests, digests, err);
        for (size_t i = 0; i < COUNT_OF(requests); i++)
            isotile_request_close(requests[i]);
    }
    return status;
}

isotile_status verify_run_echo(isotile_engine *engine, struct digest *digest, isotile_error *err) {
    isotile_request *request;
    TRY(open_request(engine, &echo_job, 0, &request, err));
    isotile_status status = read_job(engine, request, digest, err);
    isotile_request_close(request);
    return status;
}
