/* The targets for the three notations of grammars, and for the reader of replies. */
#include "fuzz/fuzz.h"

#include "api/handles.h"
#include "grammar/trie.h"
#include "text/reply.h"

enum {
    MOST_STEPS = 100
};

static const isotile_tokenizer *marked_tokenizer(void) {
    static isotile_tokenizer *kept;
    return fuzz_fixed_tokenizer("bytes", &kept);
}

/* The first allowed token from `wish` on, or -1. A byte's token has its value, so a path that
 * spells a sound reply leads to that reply. */
static int32_t next_allowed(const uint32_t *mask, size_t n_vocab, size_t wish) {
    for (size_t i = 0; i < n_vocab; i++)
        if (mask_has(mask, (wish + i) % n_vocab))
            return (int32_t)((wish + i) % n_vocab);
    return -1;
}

/* Each mask must agree with what the matcher takes, also after going back. */
bool fuzz_walk(const isotile_tokenizer *tokenizer, const isotile_grammar *grammar, struct part path,
               struct buf *text) {
    size_t n_vocab = tokenizer_size(tokenizer->text);
    uint32_t *mask = calloc(max_size(1, mask_words(n_vocab)), sizeof *mask);
    isotile_error err;
    isotile_matcher *matcher = NULL;
    require(mask);
    bool is_sound = fuzz_ok(isotile_matcher_open(grammar, NULL, 0, &matcher, &err), &err);
    for (size_t i = 0; is_sound && i < min_size(path.size, MOST_STEPS); i++) {
        if (!(is_sound = fuzz_ok(isotile_matcher_mask(matcher, mask, n_vocab, &err), &err)))
            break;
        size_t byte = part_byte(path, i), n_bytes;
        int32_t token = next_allowed(mask, n_vocab, byte < 0xe0 ? byte : 256 + (byte - 0xe0) * 4);
        if (token < 0)
            break;
        int32_t probe = (int32_t)((byte * 131 + i) % n_vocab);
        isotile_status status = isotile_matcher_accept(matcher, &probe, 1, &err);
        require(status != (mask_has(mask, (size_t)probe) ? ISOTILE_ERR_INVALID : ISOTILE_OK));
        isotile_matcher_rollback(matcher, status == ISOTILE_OK);
        status = isotile_matcher_accept(matcher, &token, 1, &err);
        require(status != ISOTILE_ERR_INVALID);
        is_sound = fuzz_ok(status, &err);
        const char *bytes = isotile_token_bytes(tokenizer, token, &n_bytes);
        buf_append(text, bytes, n_bytes);
    }
    bool may_end = is_sound && isotile_matcher_get_state(matcher) != ISOTILE_MATCH_PARTIAL;
    isotile_matcher_close(matcher);
    free(mask);
    return may_end;
}

static void compile_and_walk(isotile_grammar_options options, struct part path) {
    isotile_error err;
    isotile_grammar *grammar;
    options.size = sizeof options;
    if (!fuzz_ok(isotile_grammar_compile(marked_tokenizer(), &options, &grammar, &err), &err))
        return;
    struct buf text = {0};
    if (fuzz_walk(marked_tokenizer(), grammar, path, &text) && options.json_schema)
        require_json(text.data, text.size);
    buf_free(&text);
    isotile_grammar_close(grammar);
    fuzz_n_accepted++;
}

/* Each of these has its source and a path. */
void fuzz_schema(const struct part *parts) {
    compile_and_walk((isotile_grammar_options){.json_schema = parts[0].string}, parts[1]);
}

void fuzz_regex(const struct part *parts) {
    compile_and_walk((isotile_grammar_options){.regex = parts[0].string}, parts[1]);
}

void fuzz_gbnf(const struct part *parts) {
    compile_and_walk((isotile_grammar_options){.gbnf = parts[0].string}, parts[1]);
}

/* ---- Replies ---- */

static void take_pieces(isotile_reader *reader, struct buf *arguments) {
    for (isotile_piece piece = {sizeof piece}; isotile_reader_next(reader, &piece);) {
        require_utf8(piece.text, piece.n_bytes);
        if (piece.kind == ISOTILE_PIECE_CALL)
            buf_truncate(arguments, 0);
        else if (piece.kind == ISOTILE_PIECE_ARGUMENTS)
            buf_append(arguments, piece.text, piece.n_bytes);
        else if (piece.kind == ISOTILE_PIECE_CALL_END && arguments->capacity)
            require_json(arguments->data, arguments->size);
    }
}

static struct token_list tokens_of(struct part text, uint32_t flags) {
    struct token_list list = {0};
    tokenizer_encode(marked_tokenizer()->text, text.data, text.size, NULL, flags, &list, NULL);
    return list;
}

/* As the engine does it: a token that the grammar forbids never comes. */
static void read_reply(const isotile_grammar *grammar, struct token_list prompt,
                       struct token_list tokens, isotile_finish finish) {
    isotile_sampling sampling = {sizeof sampling, .grammar = grammar};
    const isotile_tokenizer *tokenizer = marked_tokenizer();
    isotile_error err;
    isotile_reader *reader;
    isotile_matcher *matcher = NULL;
    struct reply *reply;
    struct buf text = {0}, arguments = {0};
    require_ok(isotile_reader_open(tokenizer, prompt.ids, prompt.n_ids, &sampling, &reader, &err));
    require_ok(reply_create(tokenizer->text, prompt.ids, prompt.n_ids, &(struct reply_options){0},
                            &reply, &err));
    if (grammar)
        require_ok(isotile_matcher_open(grammar, prompt.ids, prompt.n_ids, &matcher, &err));
    for (size_t i = 0; i <= tokens.n_ids; i++) {
        isotile_output output = {sizeof output};
        buf_truncate(&text, 0);
        if (i == tokens.n_ids) {
            bool is_cut = matcher && isotile_matcher_get_state(matcher) == ISOTILE_MATCH_PARTIAL;
            output.token = tokenizer_end_tokens(tokenizer->text, &(size_t){0})[0];
            output.finish = is_cut ? ISOTILE_FINISH_LENGTH : finish;
            reply_finish(reply, &text);
        } else if (!matcher || !isotile_matcher_accept(matcher, &tokens.ids[i], 1, NULL)) {
            reply_add(reply, output.token = tokens.ids[i], &text);
        } else {
            continue;
        }
        output.text = text.size ? text.data : "";
        output.n_bytes = text.size;
        if (!fuzz_ok(isotile_reader_add(reader, &output, &err), &err))
            break;
        take_pieces(reader, &arguments);
    }
    buf_free(&text);
    buf_free(&arguments);
    reply_destroy(reply);
    isotile_matcher_close(matcher);
    isotile_reader_close(reader);
}

/* The format of calls, the tools, the reply, the prompt, a schema of the answer, and switches. */
void fuzz_reply(const struct part *parts) {
    uint8_t switches = part_byte(parts[5], 0);
    isotile_grammar_options options = {sizeof options,
                                       .json_schema = parts[4].string,
                                       .tools = parts[1].string,
                                       .tool_format = parts[0].string,
                                       .must_call = switches & 1,
                                       .single_call = switches & 2,
                                       .may_think = !(switches & 4)};
    isotile_error err;
    isotile_grammar *grammar = NULL;
    if ((options.tools || options.json_schema) &&
        !fuzz_ok(isotile_grammar_compile(marked_tokenizer(), &options, &grammar, &err), &err))
        return;
    struct token_list prompt = tokens_of(parts[3], ISOTILE_PARSE_SPECIAL);
    struct token_list tokens = tokens_of(parts[2], switches & 8 ? 0 : ISOTILE_PARSE_SPECIAL);
    read_reply(grammar, prompt, tokens,
               switches & 16 ? ISOTILE_FINISH_LENGTH : ISOTILE_FINISH_STOP);
    free(prompt.ids);
    free(tokens.ids);
    isotile_grammar_close(grammar);
    fuzz_n_accepted++;
}
