#include "engine/store/scheme.h"

#include "engine/windows.h"
#include "ops/attention.h"
#include "store/object.h"

#include <stdio.h>

enum {
    DRAFTER_HASH_BYTES = 12
};

static void add_field(crypto_hash_sha256_state *state, const void *bytes, uint64_t n_bytes) {
    crypto_hash_sha256_update(state, (const uint8_t *)&n_bytes, sizeof n_bytes);
    crypto_hash_sha256_update(state, bytes, n_bytes);
}

/* The context decides which layers are windowed, and so which objects hold them. */
static struct digest hash_space(const struct scheme_parts *parts) {
    const struct model_config *config = &parts->model->config;
    const uint32_t format[] = {OBJECT_VERSION, KV_PAGE_TOKENS};
    uint8_t is_windowed[MAX_LAYERS];
    for (size_t i = 0; i < config->n_layers; i++)
        is_windowed[i] = state_is_windowed(config, i, parts->budget->kv.window_context);
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    add_field(&state, format, sizeof format);
    add_field(&state, &parts->numerics, sizeof parts->numerics);
    add_field(&state, is_windowed, config->n_layers);
    struct digest space;
    crypto_hash_sha256_final(&state, space.bytes);
    return space;
}

static isotile_status add_drafter(struct page_form *form, const struct scheme_parts *parts,
                                  isotile_error *err) {
    struct hasher hasher;
    hasher_init(&hasher);
    TRY(model_hash(parts->drafter, &hasher, err));
    size_t n = (size_t)snprintf(form->suffix, sizeof form->suffix, "draft-");
    hex_encode(hasher_finish(&hasher).bytes, DRAFTER_HASH_BYTES, form->suffix + n);
    return codec_init(
        &form->codec,
        kv_layout_for(&parts->drafter->config, budget_drafter_kv(parts->budget), parts->device),
        KV_LASTING, err);
}

void scheme_set_space(struct scheme *scheme, const struct scheme_parts *parts) {
    scheme->space = hash_space(parts);
    hex_encode(&scheme->space, DIGEST_BYTES, scheme->space_text);
}

isotile_status scheme_init(struct scheme *scheme, const struct scheme_parts *parts,
                           isotile_error *err) {
    struct kv_layout layout =
        kv_layout_for(&parts->model->config, parts->budget->kv, parts->device);
    *scheme = (struct scheme){.reach = parts->budget->reach, .forms[PAGE_LASTING] = {"kv"}};
    scheme_set_space(scheme, parts);
    TRY(codec_init(&scheme->forms[PAGE_LASTING].codec, layout, KV_LASTING, err));
    if (layout.shape.n_pages[KV_WINDOW]) {
        scheme->forms[PAGE_WINDOW] = (struct page_form){"window"};
        TRY(codec_init(&scheme->forms[PAGE_WINDOW].codec, layout, KV_WINDOW, err));
    }
    if (layout.shape.n_slots) {
        scheme->forms[PAGE_STATE] = (struct page_form){"state"};
        TRY(codec_init_plain(&scheme->forms[PAGE_STATE].codec, slot_state_bytes(layout.config),
                             err));
    }
    return parts->drafter ? add_drafter(&scheme->forms[PAGE_DRAFTED], parts, err) : ISOTILE_OK;
}

void scheme_free(struct scheme *scheme) {
    for (enum page_kind kind = 0; kind < N_PAGE_KINDS; kind++)
        codec_free(&scheme->forms[kind].codec);
}

struct digest scheme_root(const struct scheme *scheme, const char *salt) {
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    add_field(&state, &scheme->space, sizeof scheme->space);
    if (salt)
        add_field(&state, salt, strlen(salt));
    struct digest root;
    crypto_hash_sha256_final(&state, root.bytes);
    return root;
}

struct store_item scheme_item(const struct scheme *scheme, enum page_kind kind,
                              const struct digest *key) {
    const struct page_form *form = &scheme->forms[kind];
    return (struct store_item){*key, form->suffix,
                               .n_bytes = OBJECT_HEADER_BYTES + form->codec.payload_bytes};
}

size_t scheme_snapshot_start(const struct scheme *scheme, size_t n_blocks) {
    if (scheme_has(scheme, PAGE_STATE))
        return n_blocks - (n_blocks > 0);
    return windows_snapshot_start(&scheme->reach, n_blocks * KV_PAGE_TOKENS);
}
