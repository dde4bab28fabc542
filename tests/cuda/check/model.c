/* A generated model with a dense layer and one of experts, on the GPU beside the CPU. */
#include "cuda/check/check.h"
#include "cuda/check/network.h"

#include <stdio.h>

/* The reply crosses into a second segment of attention. */
enum {
    N_VOCAB = 500,
    N_PROMPT = 252,
    N_REPLY = 8
};

struct reply {
    float logits[N_REPLY][N_VOCAB];
    struct sample_result picks[N_REPLY];
};

/* With `forced`, it goes on with that reply's tokens and not its own. */
static void generate(struct device *device, enum dtype type, size_t chunk,
                     const struct reply *forced, struct reply *reply) {
    struct network_shape shape = {
        type, 2, 96, 4, 2, 16, 160, N_VOCAB, 4, chunk, N_PROMPT + N_REPLY};
    struct network *network = network_create(device, &shape);
    int32_t prompt[N_PROMPT];
    for (size_t i = 0; i < N_PROMPT; i++)
        prompt[i] = (int32_t)(i * i % N_VOCAB);
    for (size_t at = 0; at < N_PROMPT; at += chunk)
        reply->picks[0] = network_step(network, prompt + at, min_size(chunk, N_PROMPT - at), at,
                                       reply->logits[0]);
    for (size_t i = 1; i < N_REPLY; i++)
        reply->picks[i] = network_step(network, &(forced ? forced : reply)->picks[i - 1].token, 1,
                                       N_PROMPT + i - 1, reply->logits[i]);
    network_destroy(network);
}

static bool are_equal(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct reply)) == 0;
}

/* The least of the steps, since rounding may send a token to another expert. */
static float relative_error(const struct reply *a, const struct reply *b) {
    float least = INFINITY;
    for (size_t i = 0; i < N_REPLY; i++) {
        float error = 0, largest = 0;
        for (size_t t = 0; t < N_VOCAB; t++) {
            error = fmaxf(error, fabsf(a->logits[i][t] - b->logits[i][t]));
            largest = fmaxf(largest, fabsf(a->logits[i][t]));
        }
        least = fminf(least, error / largest);
    }
    return least;
}

void check_model(struct device *gpu) {
    static const enum dtype types[] = {DTYPE_Q8_0, DTYPE_Q4_0, DTYPE_F32, DTYPE_BF16, DTYPE_FP8};
    static struct reply expected, whole, in_pieces;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        generate(gpu->host, types[i], N_PROMPT, NULL, &expected);
        generate(gpu, types[i], N_PROMPT, &expected, &whole);
        if (gpu->portable_types >> types[i] & 1) {
            require(are_equal(&expected, &whole));
            printf("ok  a model in %s has the CPU's logits and tokens, bit for bit\n",
                   dtype_name(types[i]));
            continue;
        }
        generate(gpu, types[i], 25, &expected, &in_pieces);
        require(are_equal(&whole, &in_pieces));
        require(relative_error(&expected, &whole) < 0.02f);
        printf("ok  a model in %s has the same bits in any chunks, %.1e from the CPU's\n",
               dtype_name(types[i]), relative_error(&expected, &whole));
    }
}
