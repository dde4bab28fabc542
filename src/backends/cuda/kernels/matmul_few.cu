/* Products of up to 8 rows on tensor cores, where only the stream of weights should count.
 *
 * One warp for each panel could not keep enough bytes in flight. So a block's eight warps each take
 * one chunk of a round, straight into registers, and leave its terms in shared memory. A thread for
 * each result then runs the chain over them, while the next round's loads are under way. */
#include "backends/cuda/kernels/fragments.h"
#include "backends/cuda/kernels/product.h"

DEVICE size_t own_chunk(const struct product *p, unsigned first_chunk) {
    return min_size(first_chunk + warp_index(), p->n_chunks - 1);
}

/* A value and its factor. */
DEVICE struct words2 *shared_term(enum dtype type, const struct product *p, unsigned row,
                                  unsigned term, unsigned output) {
    return (struct words2 *)shared_memory() + row * round_row_pairs(type, p->plan->few_rows) +
           term * PANEL + output;
}

DEVICE void leave_terms(enum dtype type, const struct product *p, const struct chunk_words *words,
                        const char *rows) {
    UNROLL
    for (unsigned step = 0; step < chunk_steps(type); step++) {
        struct weight_step w;
        struct row_step x;
        decode_weights(type, words, step, &w);
        load_rows(type, rows, step, &x);
        UNROLL
        for (unsigned t = 0; t < step_terms(type); t++) {
            struct term term = form_term(type, &w, &x, t);
            unsigned index = (warp_index() * chunk_steps(type) + step) * step_terms(type) + t;
            UNROLL
            for (unsigned i = 0; i < 4; i++) {
                struct words2 pair = {{f32_bits(term.values[i]), f32_bits(term.factors[i])}};
                if (result_row(i) < p->plan->few_rows)
                    *shared_term(type, p, result_row(i), index, result_output(i)) = pair;
            }
        }
    }
}

DEVICE float sum_panel(enum dtype type, const struct product *p, const char *panel) {
    struct chunk_words words;
    float sum = 0.0f;
    unsigned round = round_chunks(type, p->plan->few_rows);
    load_chunk(type, panel + own_chunk(p, 0) * weight_chunk_bytes(type), &words);
    for (unsigned first = 0; first < p->n_chunks; first += round) {
        unsigned n_chunks = (unsigned)min_size(round, p->n_chunks - first);
        if (warp_index() < n_chunks)
            leave_terms(type, p, &words,
                        product_group(type, p, 0) + own_chunk(p, first) * group_chunk_bytes(type));
        if (first + round < p->n_chunks)
            load_chunk(type, panel + own_chunk(p, first + round) * weight_chunk_bytes(type),
                       &words);
        sync_block();
        bool has_result = thread_index() < p->plan->few_rows * PANEL;
        unsigned n_terms = has_result ? n_chunks * chunk_steps(type) * step_terms(type) : 0;
        UNROLL_BY(8)
        for (unsigned t = 0; t < n_terms; t++) {
            struct words2 pair =
                *shared_term(type, p, thread_index() / PANEL, t, thread_index() % PANEL);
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

#define X(type, n_blocks, unused)                                                                  \
    KERNEL(few_##type, ROUND_CHUNKS *WARP, n_blocks) {                                             \
        multiply_few(DTYPE_##type, args);                                                          \
    }
EACH_TENSOR_CORE_TYPE(X)
#undef X
