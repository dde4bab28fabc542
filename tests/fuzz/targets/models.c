/* The targets for model files. An input has only a file's header, and a pattern that fills the
 * tensors, so a model of some size fits into a small input. What loads also answers a prompt. */
#include "fuzz/fuzz.h"

#include "base/file.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"

#include <unistd.h>

enum {
    TENSOR_BYTES = 256 << 10,
    FILE_BYTES = 1 << 20, /* the rest is a hole */
    MOST_PROMPT = 80
};

size_t fuzz_generate(isotile_engine *engine, size_t n_prompt, isotile_sampling sampling) {
    isotile_engine_info info = {sizeof info};
    isotile_engine_get_info(engine, &info);
    int32_t prompt[MOST_PROMPT];
    require(n_prompt <= MOST_PROMPT);
    for (size_t i = 0; i < n_prompt; i++)
        prompt[i] = (int32_t)(7 * i % info.n_vocab);
    sampling.max_tokens = 2;
    sampling.has_seed = true;
    isotile_error err;
    isotile_request *request;
    if (!fuzz_ok(isotile_request_open(engine, prompt, n_prompt, &sampling, &request, &err), &err))
        return 0;
    bool is_sound = true;
    while (is_sound && isotile_request_wait(request, -1) != ISOTILE_REQUEST_DONE) {
        isotile_output output = {sizeof output};
        is_sound = fuzz_ok(isotile_request_next(request, &output, &err), &err);
        require(!is_sound || (uint64_t)output.token < info.n_vocab);
    }
    size_t n_cached = isotile_request_cached_tokens(request);
    isotile_request_close(request);
    return is_sound ? n_cached : 0;
}

/* The scalar definitions have the sanitizers' instruments, and the vector kernels may not. */
static void run_model(const char *path, const char *adapter) {
    isotile_engine_options options = {sizeof options,  .isa = "scalar",  .n_threads = 1,
                                      .context = 32,   .max_streams = 1, .prefill_chunk = 2,
                                      .draft = "none", .lora = adapter};
    isotile_error err;
    isotile_engine *engine;
    if (!fuzz_ok(isotile_engine_open(path, &options, &engine, &err), &err))
        return;
    isotile_sampling sampling;
    isotile_sampling_init(engine, &sampling, sizeof sampling);
    fuzz_generate(engine, 3, sampling);
    isotile_engine_close(engine);
    fuzz_n_accepted++;
}

/* Frees `file`. */
static void write_with_tensors(const char *name, struct buf file, struct part pattern) {
    require(buf_extend(&file, TENSOR_BYTES));
    part_repeat(pattern, file.data + file.size - TENSOR_BYTES, TENSOR_BYTES);
    fuzz_write(name, file.data, file.size);
    require(truncate(fuzz_scratch(name).text, FILE_BYTES) == 0);
    buf_free(&file);
}

static void read_last_bytes(const struct stored_tensor *tensors, size_t n_tensors) {
    isotile_error err;
    for (const struct stored_tensor *t = tensors; n_tensors--; t++)
        if (t->is_supported && t->n_bytes)
            require_ok(file_read_at(t->file, t->offset + t->n_bytes - 1, &(char){0}, 1, &err));
}

/* ---- GGUF ---- */

static void read_values(const struct gguf *gguf) {
    size_t n_values;
    for (const struct gguf_value *v = gguf_values(gguf, &n_values); n_values--; v++) {
        require(gguf_find(gguf, v->key) == v);
        if (v->n_items && v->kind == GGUF_STRING) {
            struct gguf_string last = gguf_item_string(v, v->n_items - 1);
            require(last.text[last.n_bytes] == '\0');
        } else if (v->n_items && v->kind == GGUF_FLOAT) {
            gguf_item_float(v, v->n_items - 1);
        } else if (v->n_items && v->kind != GGUF_NESTED) {
            gguf_item_integer(v, v->n_items - 1);
        }
    }
}

/* The header; the pattern, without which the file ends there; a text for the tokenizer. */
void fuzz_gguf(const struct part *parts) {
    struct fuzz_path path = fuzz_scratch("model.gguf");
    if (parts[1].size) {
        struct buf file = {0};
        buf_append(&file, parts[0].data, parts[0].size);
        write_with_tensors("model.gguf", file, parts[1]);
    } else {
        fuzz_write("model.gguf", parts[0].data, parts[0].size);
    }
    isotile_error err;
    struct gguf *gguf;
    if (!fuzz_ok(gguf_open(path.text, &gguf, &err), &err))
        return;
    size_t n_tensors;
    const struct stored_tensor *tensors = gguf_tensors(gguf, &n_tensors);
    read_last_bytes(tensors, n_tensors);
    read_values(gguf);
    gguf_close(gguf);

    isotile_tokenizer *tokenizer;
    if (n_tensors) {
        run_model(path.text, NULL);
    } else if (fuzz_ok(isotile_tokenizer_open(path.text, NULL, &tokenizer, &err), &err)) {
        fuzz_use_tokenizer(tokenizer, parts[2]);
        isotile_tokenizer_close(tokenizer);
    }
}

/* ---- Safetensors ---- */

static struct buf with_length(struct part header) {
    struct buf file = {0};
    buf_append(&file, &(uint64_t){header.size}, sizeof(uint64_t));
    buf_append(&file, header.data, header.size);
    return file;
}

/* The header, which gets its length, and the data. Without a header, the data is the whole file. */
void fuzz_safetensors(const struct part *parts) {
    struct buf file = parts[0].size ? with_length(parts[0]) : (struct buf){0};
    buf_append(&file, parts[1].data, parts[1].size);
    isotile_error err;
    struct safetensors *safetensors;
    if (fuzz_ok(safetensors_open_memory("in", file.data, file.size, &safetensors, &err), &err)) {
        size_t n_tensors;
        const struct stored_tensor *tensors = safetensors_tensors(safetensors, &n_tensors);
        read_last_bytes(tensors, n_tensors);
        safetensors_close(safetensors);
        fuzz_n_accepted++;
    }
    buf_free(&file);
}

/* The weights' header, the pattern, an adapter's header, and then the files below. */
void fuzz_model(const struct part *parts) {
    static const char *const names[] = {"config.json",
                                        "generation_config.json",
                                        "model.safetensors.index.json",
                                        "modules.json",
                                        "1_Pooling/config.json",
                                        "sentence_bert_config.json",
                                        "adapter/adapter_config.json",
                                        NULL};
    isotile_error err;
    if (!path_is_folder(fuzz_scratch("adapter").text)) {
        require_ok(folder_create(fuzz_scratch("adapter").text, &err));
        require_ok(folder_create(fuzz_scratch("1_Pooling").text, &err));
        require(symlink(fuzz_fixture("least/tokenizer.json").text,
                        fuzz_scratch("tokenizer.json").text) == 0);
    }
    fuzz_write_parts(names, parts + 3);
    write_with_tensors("model.safetensors", with_length(parts[0]), parts[1]);
    if (parts[2].size)
        write_with_tensors("adapter/adapter_model.safetensors", with_length(parts[2]), parts[1]);
    run_model(fuzz_scratch(".").text, parts[2].size ? fuzz_scratch("adapter").text : NULL);
}
