/* The public functions on grammars, matchers and readers. Their handles are the inner layers' form,
 * cursor and reader under other names. */
#include "api/handles.h"

#include "base/fpenv.h"
#include "grammar/cursor.h"
#include "message/reader.h"

/* The trie takes a while to build, and many programs never need it. */
static isotile_status get_trie(const isotile_tokenizer *shared, const struct trie **trie,
                               isotile_error *err) {
    isotile_tokenizer *tokenizer = (isotile_tokenizer *)shared;
    pthread_mutex_lock(&tokenizer->trie_lock);
    isotile_status status =
        tokenizer->trie ? ISOTILE_OK : trie_create(tokenizer->text, &tokenizer->trie, err);
    *trie = tokenizer->trie;
    pthread_mutex_unlock(&tokenizer->trie_lock);
    return status;
}

isotile_status isotile_grammar_compile(const isotile_tokenizer *tokenizer,
                                       const isotile_grammar_options *given, isotile_grammar **out,
                                       isotile_error *err) {
    *out = NULL;
    isotile_grammar_options options = {0};
    isotile_chat_options chat = {0};
    const struct trie *trie;
    TRY(api_read_struct(&options, sizeof options, given, err));
    TRY(api_read_struct(&chat, sizeof chat, options.chat, err));
    TRY(api_check_flags(chat.flags, ISOTILE_DESCRIBE_TOOLS, err));
    TRY(get_trie(tokenizer, &trie, err));
    const char *source = chat.template_source
                             ? chat.template_source
                             : chat_template_source(tokenizer->chat, options.tools != NULL);
    struct form *form = NULL;
    fpenv callers = fpenv_enter();
    isotile_status status = form_compile(trie, &options, source, &form, err);
    fpenv_leave(callers);
    *out = (isotile_grammar *)form;
    return status;
}

void isotile_grammar_close(isotile_grammar *grammar) {
    grammar_release((struct grammar *)grammar);
}

isotile_status api_grammar_start(const isotile_tokenizer *tokenizer, const isotile_grammar *grammar,
                                 const int32_t *prompt, size_t n_prompt,
                                 struct grammar_start *start, isotile_error *err) {
    *start =
        grammar ? form_start((struct form *)grammar, prompt, n_prompt) : (struct grammar_start){0};
    if (grammar && start->grammar->trie->tokenizer != tokenizer->text)
        return error_set(
            err, ISOTILE_ERR_INVALID,
            "the grammar was compiled for another tokenizer; use isotile_engine_tokenizer");
    return ISOTILE_OK;
}

/* ---- Matchers ---- */

isotile_status isotile_matcher_open(const isotile_grammar *grammar, const int32_t *prompt,
                                    size_t n_prompt, isotile_matcher **out, isotile_error *err) {
    struct cursor *cursor = NULL;
    isotile_status status =
        cursor_create(form_start((struct form *)grammar, prompt, n_prompt), &cursor, err);
    *out = (isotile_matcher *)cursor;
    return status;
}

void isotile_matcher_close(isotile_matcher *matcher) {
    cursor_destroy((struct cursor *)matcher);
}

isotile_status isotile_matcher_mask(isotile_matcher *matcher, uint32_t *mask, size_t n_vocab,
                                    isotile_error *err) {
    return cursor_mask((struct cursor *)matcher, &(struct mask_effort){SIZE_MAX}, mask, n_vocab,
                       err);
}

isotile_status isotile_matcher_accept(isotile_matcher *matcher, const int32_t *tokens,
                                      size_t n_tokens, isotile_error *err) {
    for (size_t i = 0; i < n_tokens; i++) {
        isotile_status status = cursor_accept((struct cursor *)matcher, tokens[i], err);
        if (status != ISOTILE_OK) {
            isotile_matcher_rollback(matcher, i);
            return status;
        }
    }
    return ISOTILE_OK;
}

void isotile_matcher_rollback(isotile_matcher *matcher, size_t n_tokens) {
    cursor_rollback((struct cursor *)matcher, n_tokens);
}

isotile_match isotile_matcher_get_state(const isotile_matcher *matcher) {
    return cursor_match((const struct cursor *)matcher);
}

/* ---- Readers ---- */

isotile_status isotile_reader_open(const isotile_tokenizer *tokenizer, const int32_t *prompt,
                                   size_t n_prompt, const isotile_sampling *given,
                                   isotile_reader **out, isotile_error *err) {
    *out = NULL;
    isotile_sampling sampling = {0};
    TRY(api_read_struct(&sampling, sizeof sampling, given, err));
    struct reader *reader;
    TRY(reader_create(tokenizer->text, (struct form *)sampling.grammar, prompt, n_prompt, &sampling,
                      &reader, err));
    *out = (isotile_reader *)reader;
    return ISOTILE_OK;
}

void isotile_reader_close(isotile_reader *reader) {
    reader_destroy((struct reader *)reader);
}

isotile_status isotile_reader_add(isotile_reader *reader, const isotile_output *given,
                                  isotile_error *err) {
    isotile_output output = {0};
    TRY(api_read_struct(&output, sizeof output, given, err));
    return reader_add((struct reader *)reader, &output, err);
}

bool isotile_reader_next(isotile_reader *reader, isotile_piece *piece) {
    isotile_piece ours;
    if (!reader_next((struct reader *)reader, &ours))
        return false;
    api_write_struct(piece, &ours, sizeof ours);
    return true;
}
