/* kit: a vocabulary of awkward tokens, and grammars compiled for it. */
#pragma once

#include "base/json_out.h"
#include "grammar/cursor.h"
#include "grammar/gbnf.h"
#include "grammar/regex.h"
#include "grammar/schema/schema.h"
#include "support/unit.h"
#include "text/byte_level.h"

/* A byte's token is its value. Random ones follow, then a twin of one byte, and control tokens. */
enum {
    KIT_TWIN = 1256,
    KIT_MARK,
    KIT_END,
    KIT_VOCAB = KIT_END + 40, /* as a model's head may be larger */
    KIT_WORDS = (KIT_VOCAB + 31) / 32
};

struct kit {
    struct tokenizer *tokenizer;
    struct trie *trie;
};

static inline void kit_spell(struct buf *json, const char *bytes, size_t n_bytes) {
    struct buf spelled = {0};
    byte_level_encode(bytes, n_bytes, &spelled);
    json_out_text(json, NULL, spelled.data, spelled.size);
    buf_free(&spelled);
}

/* Most are plain text. Some are long, and some begin or end within a character. */
static inline void kit_random_token(uint64_t *seed, struct buf *token) {
    static const char *const parts[] = {
        "a", "b", "c",  " ",  "1",  "é", "語",           "0",   ",", ":", "-", ".", "{", "}",
        "]", "<", "\"", "\\", "\n", "n", "\xe2\x80\xa8", "\xa9"};
    size_t n_kinds = random_below(seed, 2) ? 7 : COUNT_OF(parts);
    buf_truncate(token, 0);
    for (size_t n = 2 + random_below(seed, random_below(seed, 8) ? 4 : 40); n > 0; n--)
        buf_puts(token, parts[random_below(seed, n_kinds)]);
    if (token->size > 2 && random_below(seed, 8) == 0)
        buf_truncate(token, token->size - 1);
}

static inline struct kit kit_open(void) {
    struct buf json = {0}, token = {0};
    json_t *seen = json_object();
    uint64_t seed = 1;
    buf_printf(
        &json,
        "{\"added_tokens\": [{\"id\": %d, \"content\": \" \"},"
        " {\"id\": %d, \"content\": \"<mark>\", \"special\": true},"
        " {\"id\": %d, \"content\": \"</s>\", \"special\": true}],"
        " \"pre_tokenizer\": {\"type\": \"ByteLevel\"}, \"decoder\": {\"type\": \"ByteLevel\"},"
        " \"model\": {\"type\": \"BPE\", \"merges\": [\"z z\"], \"vocab\": {\"zz\": 256",
        KIT_TWIN, KIT_MARK, KIT_END);
    for (int id = 0; id < KIT_TWIN; id += 1 + (id == 255)) {
        do
            kit_random_token(&seed, &token);
        while (json_object_get(seen, token.data));
        json_object_set_nocheck(seen, token.data, json_true());
        kit_spell(&json, id < 256 ? &(char){(char)id} : token.data, id < 256 ? 1 : token.size);
        buf_printf(&json, ": %d", id);
    }
    buf_puts(&json, "}}}");
    static const char config[] = "{\"eos_token\": \"</s>\"}";
    scratch_file("tokenizer.json", json.data, json.size);
    scratch_file("tokenizer_config.json", config, strlen(config));
    buf_free(&json);
    buf_free(&token);
    json_decref(seen);
    struct kit kit;
    isotile_error err;
    require_ok(tokenizer_from_folder(scratch_path("."), &kit.tokenizer, &err));
    require_ok(trie_create(kit.tokenizer, &kit.trie, &err));
    return kit;
}

static inline void kit_close(struct kit *kit) {
    trie_destroy(kit->trie);
    tokenizer_destroy(kit->tokenizer);
}

struct kit_job {
    struct draft draft;
    const char *source;
    struct grammar *grammar;
    struct program_root root;
};

/* A source that begins with a brace is a schema, one with `root` is GBNF, and any other a regex. */
static inline void kit_emit(void *context) {
    struct kit_job *job = context;
    struct draft *draft = &job->draft;
    struct span text = {job->source, strlen(job->source)};
    if (job->source[0] == '{') {
        struct schema *schema = schema_open(draft, schema_parse_json(draft, job->source), false);
        job->root.expr = schema_values(schema, schema_root(schema, TYPE_ANY), TYPE_ANY);
        schema_finish(schema);
    } else {
        job->root.expr = str_starts_with(job->source, "root")
                             ? gbnf_parse(draft, text, job->grammar->trie)
                             : regex_language(draft, text);
    }
    program_emit(draft, &job->root, 1, &job->grammar->trie->bytes, &job->grammar->program);
}

static inline void kit_destroy(struct grammar *grammar) {
    program_free(&grammar->program);
    free(grammar);
}

static inline struct grammar_start kit_compile(const struct kit *kit, const char *source) {
    struct kit_job job = {.source = source, .grammar = calloc(1, sizeof *job.grammar)};
    require(job.grammar);
    *job.grammar = (struct grammar){.trie = kit->trie, .n_users = 1, .destroy = kit_destroy};
    if (draft_try(&job.draft, kit_emit, &job) != ISOTILE_OK)
        unit_fail(__FILE__, __LINE__, job.draft.failure.message);
    draft_free(&job.draft);
    return (struct grammar_start){job.grammar, job.root.entry};
}

static inline struct cursor *kit_cursor(struct grammar_start start) {
    struct cursor *cursor;
    isotile_error err;
    require_ok(cursor_create(start, &cursor, &err));
    return cursor;
}
