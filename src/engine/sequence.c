#include "engine/sequence.h"

#include <stdlib.h>

isotile_status sequence_init(struct sequence *sequence, const int32_t *tokens, size_t n_tokens,
                             size_t most_tokens, isotile_error *err) {
    *sequence = (struct sequence){.n_tokens = n_tokens,
                                  .n_prompt = n_tokens,
                                  .most_tokens = most_tokens,
                                  .next_output = n_tokens - 1};
    sequence->tokens = malloc(most_tokens * sizeof *tokens);
    size_t n_pages = div_up(most_tokens + MAX_LOOKAHEAD, KV_PAGE_TOKENS);
    sequence->pages = malloc(n_pages * sizeof *sequence->pages);
    sequence->window.pages = calloc(n_pages, sizeof *sequence->window.pages);
    if (!sequence->tokens || !sequence->pages || !sequence->window.pages)
        return error_no_memory(err);
    memcpy(sequence->tokens, tokens, n_tokens * sizeof *tokens);
    return ISOTILE_OK;
}

void sequence_free(struct sequence *sequence) {
    free(sequence->tokens);
    free(sequence->pages);
    free(sequence->window.pages);
    free(sequence->drafter_memory);
    picker_free(&sequence->picker);
    guide_destroy(sequence->guide);
}

void sequence_append(struct sequence *sequence, int32_t token) {
    sequence->tokens[sequence->n_tokens++] = token;
    picker_count(&sequence->picker, token);
}
