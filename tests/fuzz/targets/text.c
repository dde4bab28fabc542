/* The targets for a tokenizer's files, and for the text that it is given. */
#include "fuzz/fuzz.h"

#include "api/handles.h"
#include "base/utf8.h"
#include "text/reply.h"

static void decode(const isotile_tokenizer *tokenizer, const int32_t *ids, size_t n_ids,
                   const char *stop) {
    isotile_error err;
    char *text;
    size_t n_bytes;
    require_ok(isotile_detokenize(tokenizer, ids, n_ids, &text, &n_bytes, &err));
    require_utf8(text, n_bytes);
    isotile_free(text);

    bool has_stop = stop && utf8_valid_length(stop, strlen(stop)) == strlen(stop);
    struct reply_options options = {&stop, has_stop, .min_tokens = n_ids % 3,
                                    .keeps_stop = n_ids & 4, .spells_controls = n_ids & 8};
    struct reply *reply;
    struct buf piece = {0};
    require_ok(reply_create(tokenizer->text, ids, n_ids % 2, &options, &reply, &err));
    for (size_t i = 0; i < n_ids && !reply_add(reply, ids[i], &piece); i++) {
        require_utf8(piece.data, piece.size);
        buf_truncate(&piece, 0);
    }
    reply_finish(reply, &piece);
    require_utf8(piece.data, piece.size);
    buf_free(&piece);
    reply_destroy(reply);
}

/* The caller frees the ids. */
static struct token_list encode(const isotile_tokenizer *tokenizer, struct part text,
                                uint32_t flags) {
    isotile_error err;
    struct token_list list = {0};
    fuzz_ok(tokenizer_encode(tokenizer->text, text.data, utf8_valid_length(text.data, text.size),
                             NULL, flags, &list, &err),
            &err);
    for (size_t i = 0; i < list.n_ids; i++)
        require((size_t)list.ids[i] < tokenizer_size(tokenizer->text));
    return list;
}

static void render_chat(const isotile_tokenizer *tokenizer, struct part text) {
    json_t *chat = json_pack("[{s:s, s:s%}]", "role", "user", "content", text.data,
                             utf8_valid_length(text.data, text.size));
    char *request = json_dumps(chat, 0), *description;
    require(request);
    isotile_error err;
    int32_t *ids;
    if (fuzz_ok(isotile_render_chat(tokenizer, request, strlen(request), NULL, NULL, NULL, &ids,
                                    &(size_t){0}, &err),
                &err))
        isotile_free(ids);
    if (fuzz_ok(isotile_describe_tokenizer(tokenizer, &description, &err), &err)) {
        require_json(description, strlen(description));
        isotile_free(description);
    }
    free(request);
    json_decref(chat);
}

void fuzz_use_tokenizer(const isotile_tokenizer *tokenizer, struct part text) {
    enum {
        MOST_MASKED_TOKENS = 4096 /* one large id would slow each run, and reach no more code */
    };
    for (uint32_t flags = 0; flags < 4; flags += 3) {
        struct token_list list = encode(tokenizer, text, flags);
        decode(tokenizer, list.ids, list.n_ids, NULL);
        free(list.ids);
    }
    render_chat(tokenizer, text);
    isotile_error err;
    isotile_grammar *grammar;
    isotile_grammar_options options = {sizeof options, .gbnf = "root ::= [a-t]* \" \" .{2}"};
    if (tokenizer_size(tokenizer->text) <= MOST_MASKED_TOKENS &&
        fuzz_ok(isotile_grammar_compile(tokenizer, &options, &grammar, &err), &err)) {
        struct buf reply = {0};
        fuzz_walk(tokenizer, grammar, (struct part){text.data, min_size(text.size, 3)}, &reply);
        buf_free(&reply);
        isotile_grammar_close(grammar);
    }
    fuzz_n_accepted++;
}

/* A text, and then the files below. */
void fuzz_tokenizer(const struct part *parts) {
    static const char *const names[] = {
        "tokenizer.json",    "tokenizer_config.json", "vocab.json",
        "merges.txt",        "tokenizer.model",       "special_tokens_map.json",
        "added_tokens.json", "chat_template.json",    NULL};
    fuzz_write_parts(names, parts + 1);
    isotile_error err;
    isotile_tokenizer *tokenizer;
    if (fuzz_ok(api_load_tokenizer(NULL, fuzz_scratch(".").text, &tokenizer, &err), &err)) {
        fuzz_use_tokenizer(tokenizer, parts[0]);
        isotile_tokenizer_close(tokenizer);
    }
}

/* The tokenizer's number, a text, a stop string, and ids of two bytes each. */
void fuzz_text(const struct part *parts) {
    static struct {
        const char *name;
        bool is_lossless;
        isotile_tokenizer *kept;
    } all[] = {{"bytes", true}, {"cased", true}, {"folding"}, {"pieces"}};
    size_t choice = part_byte(parts[0], 0) % COUNT_OF(all);
    const isotile_tokenizer *tokenizer = fuzz_fixed_tokenizer(all[choice].name, &all[choice].kept);
    struct part text = parts[1];
    isotile_error err;
    struct token_list list = {0};
    if (fuzz_ok(tokenizer_encode(tokenizer->text, text.data, text.size, NULL,
                                 text.size % 2 ? ISOTILE_PARSE_SPECIAL : 0, &list, &err),
                &err)) {
        struct buf back = {0};
        require_ok(tokenizer_decode(tokenizer->text, list.ids, list.n_ids, &back, &err));
        require(!all[choice].is_lossless ||
                (back.size == text.size && memcmp(back.data, text.data, text.size) == 0));
        buf_free(&back);
        render_chat(tokenizer, text);
        fuzz_n_accepted++;
    }
    for (size_t i = 0; i + 1 < parts[3].size; i += 2)
        require(
            token_list_push(&list, part_byte(parts[3], i) + part_byte(parts[3], i + 1) % 4 * 256));
    decode(tokenizer, list.ids, list.n_ids, parts[2].string);
    free(list.ids);
}
