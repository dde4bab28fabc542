#include "cli/parts.h"

#include <string.h>

static isotile_status has_channels(const isotile_tokenizer *tokenizer, bool *has,
                                   isotile_error *err) {
    static const char markers[] = "<|channel|><|channel>";
    int32_t *tokens;
    size_t n_tokens;
    TRY(isotile_tokenize(tokenizer, markers, strlen(markers), ISOTILE_PARSE_SPECIAL, &tokens,
                         &n_tokens, err));
    for (size_t i = 0; i < n_tokens; i++) {
        size_t n_bytes;
        isotile_token_bytes(tokenizer, tokens[i], &n_bytes);
        *has |= n_bytes >= strlen("<|channel>") && isotile_token_is_special(tokenizer, tokens[i]);
    }
    isotile_free(tokens);
    return ISOTILE_OK;
}

isotile_status parts_open(const isotile_tokenizer *tokenizer, const struct prompt *prompt,
                          const isotile_sampling *sampling, struct parts *parts,
                          isotile_error *err) {
    bool is_parted = false;
    if (prompt->text)
        TRY(has_channels(tokenizer, &is_parted, err));
    return is_parted ? isotile_reader_open(tokenizer, prompt->tokens, prompt->n_tokens, sampling,
                                           &parts->reader, err)
                     : ISOTILE_OK;
}

void parts_free(struct parts *parts) {
    isotile_reader_close(parts->reader);
    buf_free(&parts->answer);
}

isotile_status parts_add(struct parts *parts, const isotile_output *output, struct buf *shown,
                         isotile_error *err) {
    if (parts->reader)
        TRY(isotile_reader_add(parts->reader, output, err));
    else
        buf_append(shown, output->text, output->n_bytes);
    for (isotile_piece piece = {sizeof piece};
         parts->reader && isotile_reader_next(parts->reader, &piece);) {
        bool is_thought = piece.kind == ISOTILE_PIECE_THOUGHT;
        if (is_thought != parts->is_in_thought)
            buf_puts(shown, is_thought ? "<think>\n" : "\n</think>\n\n");
        parts->is_in_thought = is_thought;
        buf_append(shown, piece.text, piece.n_bytes);
        if (!is_thought)
            buf_append(&parts->answer, piece.text, piece.n_bytes);
    }
    return shown->failed || parts->answer.failed ? error_no_memory(err) : ISOTILE_OK;
}
