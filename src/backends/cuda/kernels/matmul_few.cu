/* Products of up to 8 rows on tensor cores, where only the stream of weights should count.
 *
 * One warp for each panel could not keep enough bytes in flight. So a block's eight warps each take
 * one chunk of a round, straight into registers, and leave its terms in shared memory. A thread for
 * each result then runs the chain over them, while the next round's loads are under way. */
#include "backends/cuda/kernels/fragments.h"
#include "backends/cuda/kernels/product.h"

struct few_operands {
    struct chunk_words words;
    struct row_step rows[CHUNK_BLOCKS];
};

DEVICE void load_round(enum dtype type, const struct product *p, const char *panel,
                       unsigned first_chunk, struct few_operands *operands) {
    size_t chunk = min_size(first_chunk + warp_index(), p->n_chunks - 1);
    load_chunk(type, panel + chunk * weight_chunk_bytes(type), &operands->words);
    UNROLL
    for (unsigned step = 0; step < chunk_steps(type); step++)
        load_rows(type, product_group(type, p, 0) + chunk * group_chunk_bytes(type), step,
                  &operands->rows[step]);
}

/* A value and its factor for each result: [terms][rows][outputs]. */
DEVICE struct words2 *shared_term(const struct product *p, unsigned term) {
    return (struct words2 *)shared_memory() + term * p->plan->few_rows * PANEL;
}

DEVICE void leave_terms(enum dtype type, const struct product *p,
                        const struct few_operands *operands) {
    UNROLL
    for (unsigned step = 0; step < chunk_steps(type); step++) {
        struct weight_step w;
        decode_weights(type, &operands->words, step, &w);
        UNROLL
        for (unsigned t = 0; t < step_terms(type); t++) {
            struct term term = form_term(type, &w, &operands->rows[step], t);
            struct words2 *to =
                shared_term(p, (warp_index() * chunk_steps(type) + step) * step_terms(type) + t);
            UNROLL
            for (unsigned i = 0; i < 4; i++) {
                struct words2 pair = {{f32_bits(term.values[i]), f32_bits(term.factors[i])}};
                if (result_row(i) < p->plan->few_rows)
                    to[result_row(i) * PANEL + result_output(i)] = pair;
            }
        }
    }
}

DEVICE float sum_panel(enum dtype type, const struct product *p, const char *panel) {
    struct few_operands operands;
    float sum = 0.0f;
    load_round(type, p, panel, 0, &operands);
    for (unsigned first = 0; first < p->n_chunks; first += ROUND_CHUNKS) {
        unsigned n_chunks = (unsigned)min_size(ROUND_CHUNKS, p->n_chunks - first);
        if (warp_index() < n_chunks)
            leave_terms(type, p, &operands);
        if (first + ROUND_CHUNKS < p->n_chunks)
            load_round(type, p, panel, first + ROUND_CHUNKS, &operands);
        sync_block();
        bool has_result = thread_index() < p->plan->few_rows * PANEL;
        unsigned n_terms = has_result ? n_chunks * chunk_steps(type) * step_terms(type) : 0;
        UNROLL_BY(8)
        for (unsigned t = 0; t < n_terms; t++) {
            struct words2 pair = shared_term(p, t)[thread_index()];
            sum = fmaf(f32_from_bits(pair.at[0]), f32_from_bits(pair.at[1]), sum);
        }
        sync_block();
    }
    return sum;
}

DEVICE void multiply_few(enum dtype type, const struct arguments *args) {
    struct product p = product_of_block(args, tile_shape_of(type, true));
    if (p.tile.n_groups == 0)
        return;
    float y = 0.0f, last = 0.0f;
    UNROLL_BY(1)
    for (unsigned branch = 0; branch <= p.op->params.is_gated; branch++) {
        last = sum_panel(type, &p, product_panel(type, &p, branch));
        y = branch == 0 ? last : y;
    }
    if (thread_index() < p.plan->few_rows * PANEL)
        product_finish(&p, thread_index() / PANEL, thread_index() % PANEL, y, last);
}

#define X(type)                                                                                    \
    KERNEL(few_##type, ROUND_CHUNKS *WARP, 2) {                                                    \
        multiply_few(DTYPE_##type, args);                                                          \
    }
EACH_TENSOR_CORE_TYPE(X)
#undef X
