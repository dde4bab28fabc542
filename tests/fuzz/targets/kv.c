/* The target for stored KV blocks. One engine fills a folder. The objects move to a second engine's
 * folder, changed as the input says, and with new checksums unless the header is the aim. */
#include "fuzz/fuzz.h"

#include "base/file.h"
#include "store/object.h"

#include <glob.h>
#include <stdio.h>
#include <unistd.h>

enum {
    N_PROMPT = 34, /* a block, and a little to compute after it */
    KEY_OFFSET = 32
};

/* One for each kind of state. */
static struct pair {
    const char *model, *kv_type;
    isotile_engine *engines[2];
} pairs[] = {{"llama", "f16"},        {"llama", "q8"},         {"gemma3_text", "f32"},
             {"qwen3_5_text", "f16"}, {"deepseek_v32", "f16"}, {"deepseek_v4", "f16"},
             {"deepseek_v4", "q8"},   {"gpt_oss", "f16"}};

static size_t run(struct pair *pair, size_t side, const char *salt, uint8_t switches) {
    struct fuzz_path store = fuzz_scratch(side ? "to" : "from");
    isotile_engine_options options = {sizeof options,
                                      .kv_type = pair->kv_type,
                                      .n_threads = 1,
                                      .context = 64,
                                      .max_streams = 1,
                                      .kv_store = store.text,
                                      .kv_store_timeout_seconds = 600};
    isotile_error err;
    if (!pair->engines[side])
        require_ok(isotile_engine_open(fuzz_fixture(pair->model).text, &options,
                                       &pair->engines[side], &err));
    isotile_sampling sampling = {sizeof sampling,
                                 .await_store = true,
                                 .temperature = switches & 1 ? 1 : 0,
                                 .top_k = switches & 2 ? 5 : 0,
                                 .top_p = switches & 4 ? 0.5f : 1,
                                 .repetition_penalty = 1,
                                 .top_logprobs = switches & 8 ? 3 : 0,
                                 .cache_salt = salt};
    return fuzz_generate(pair->engines[side], N_PROMPT, sampling);
}

/* Returns whether the object is still one that an engine may take. */
static bool damage(const char *path, const struct part *parts) {
    isotile_error err;
    struct buf file = {0};
    require_ok(file_read_all(path, &file, &err));
    struct store_item item = {.suffix = strrchr(path, '.') + 1, file.data, file.size};
    memcpy(&item.key, file.data + KEY_OFFSET, sizeof item.key);
    require(object_is_sound(&item));
    size_t n_payload = file.size - OBJECT_HEADER_BYTES;
    size_t from = n_payload * part_byte(parts[0], 2) / 256;
    size_t n_changed = (n_payload - from) >> part_byte(parts[0], 3) % 12;
    part_repeat(parts[1], (char *)object_payload(&item) + from, n_changed);
    object_seal(&item);

    bool is_sound = true;
    for (size_t i = 0; i < min_size(parts[2].size, file.size); i++) {
        file.data[i] = (char)(file.data[i] ^ parts[2].data[i]);
        is_sound &= parts[2].data[i] == 0;
    }
    size_t n_cut = min_size(parts[3].size, file.size);
    const char *name = strrchr(path, '/') + 1;
    char moved[8 + STORE_NAME_BYTES];
    snprintf(moved, sizeof moved, "to/%.2s", name);
    require_ok(folder_create(fuzz_scratch(moved).text, &err));
    snprintf(moved, sizeof moved, "to/%.2s/%s", name, name);
    fuzz_write(moved, file.data, file.size - n_cut);
    buf_free(&file);
    return is_sound && n_cut == 0;
}

/* Empties a store, after damaging its objects unless `parts` is NULL. The engine may still be
 * writing one for the second time, under a name with a further dot. */
static bool drain(const char *pattern, const struct part *parts) {
    bool is_sound = true;
    glob_t found = {0};
    glob(fuzz_scratch(pattern).text, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        if (strchr(strrchr(path, '/'), '.') != strrchr(path, '.'))
            continue;
        is_sound &= !parts || damage(path, parts);
        unlink(path);
    }
    globfree(&found);
    return is_sound;
}

/* Four bytes (the model, the sampling, and where the pattern begins and ends); the pattern; bits to
 * flip from the header on; and as many bytes as are to be cut off. */
void fuzz_kv(const struct part *parts) {
    static size_t n_runs;
    struct pair *pair = &pairs[part_byte(parts[0], 0) % COUNT_OF(pairs)];
    char salt[24];
    snprintf(salt, sizeof salt, "%zu", n_runs++);
    run(pair, 0, salt, 0);
    bool is_sound = drain("from/*/*", parts);
    size_t n_cached = run(pair, 1, salt, part_byte(parts[0], 1));
    require(is_sound || n_cached == 0);
    fuzz_n_accepted += n_cached > 0;
    drain("to/*/*", NULL);
}
