#include "model/adapter_tensors.h"

#include "model/part.h"
#include "model/product.h"

#include <stdio.h>

enum {
    NAME_BYTES = 320
};

enum piece {
    PIECE_A,
    PIECE_B,
    PIECE_EMBEDDING_A,
    PIECE_EMBEDDING_B,
    PIECE_BIAS,
    PIECE_MAGNITUDES,
    N_PIECES
};

/* What follows a module's name. A live model's names also have that of the adapter. */
static const struct {
    const char *ending;
    enum piece piece;
} endings[] = {
    {".lora_A.weight", PIECE_A},
    {".lora_B.weight", PIECE_B},
    {".lora_embedding_A", PIECE_EMBEDDING_A},
    {".lora_embedding_B", PIECE_EMBEDDING_B},
    {".lora_B.bias", PIECE_BIAS},
    {".lora_magnitude_vector", PIECE_MAGNITUDES},
    {".lora_magnitude_vector.weight", PIECE_MAGNITUDES},
};

struct module {
    const char *name; /* with a "base_layer" for each other adapter that is wrapped around it */
    const struct stored_tensor *pieces[N_PIECES];
};

struct sorter {
    struct tensor_set given;
    const struct adapter_config *config;
    const struct model_config *model;
    struct arena *arena;
    struct module *modules;
    size_t n_modules;
    struct stored_tensor *lists[N_ADAPTER_USES];
    struct adapter_tensors *sorted;
    isotile_error *err;
};

static bool cut(char *name, const char *part) {
    char *found = strstr(name, part);
    if (found)
        memmove(found, found + strlen(part), strlen(found + strlen(part)) + 1);
    return found;
}

static const char *join(struct sorter *sorter, const char *stem, const char *ending) {
    char name[NAME_BYTES + 16];
    snprintf(name, sizeof name, "%s%s", stem, ending);
    return arena_copy(sorter->arena, name, strlen(name));
}

static struct stored_tensor *add(struct sorter *sorter, enum adapter_use use) {
    return &sorter->lists[use][sorter->sorted->sets[use].n_tensors++];
}

/* ---- Names ---- */

static isotile_status add_piece(struct sorter *sorter, const char *name, enum piece piece,
                                const struct stored_tensor *stored) {
    if (!stored->is_supported || stored->type > DTYPE_BF16)
        return error_set(sorter->err, ISOTILE_ERR_UNSUPPORTED,
                         "%s: the tensor %s has the type %s, not F32, F16 or BF16",
                         sorter->given.name, stored->name, stored->type_name);
    size_t i = sorter->n_modules;
    while (i > 0 && strcmp(sorter->modules[i - 1].name, name) != 0)
        i--;
    struct module *module = &sorter->modules[i ? i - 1 : sorter->n_modules++];
    if (!module->name && !(module->name = join(sorter, name, "")))
        return error_no_memory(sorter->err);
    if (module->pieces[piece])
        return error_set(sorter->err, ISOTILE_ERR_FORMAT, "%s has the tensor %s twice",
                         sorter->given.name, stored->name);
    module->pieces[piece] = stored;
    return ISOTILE_OK;
}

static isotile_status sort_tensor(struct sorter *sorter, const struct stored_tensor *stored) {
    static const char root[] = "base_model.model.";
    const char *bare = part_bare_name(stored->name);
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%s", bare + (str_starts_with(bare, root) ? strlen(root) : 0));
    if (part_is_foreign(name))
        return ISOTILE_OK;
    TRY(part_check_finite(stored, sorter->err));
    cut(name, ".default");
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (str_ends_with(name, endings[i].ending)) {
            name[strlen(name) - strlen(endings[i].ending)] = 0;
            return add_piece(sorter, name, endings[i].piece, stored);
        }
    }
    cut(name, ".modules_to_save");
    sorter->sorted->saves_base |= cut(name, ".base_layer") && stored->n_dims > 1;
    struct stored_tensor *replacement = add(sorter, ADAPTER_REPLACES);
    *replacement = *stored;
    replacement->name = join(sorter, name, "");
    return replacement->name ? ISOTILE_OK : error_no_memory(sorter->err);
}

/* ---- Products ---- */

static isotile_status refuse(const struct sorter *sorter, const struct module *module,
                             isotile_status status, const char *problem) {
    return error_set(sorter->err, status, "%s: %s %s", sorter->given.name, module->name, problem);
}

static isotile_status add_product(struct sorter *sorter, enum adapter_use use,
                                  struct product_plan plan, bool is_transposed) {
    if (!plan.name)
        return error_no_memory(sorter->err);
    struct product_plan own = plan;
    if (is_transposed) {
        own.n_rows = plan.n_columns;
        own.n_columns = plan.n_rows;
        own.left = plan.right;
        own.right = plan.left;
    }
    return product_create(&own, sorter->arena, add(sorter, use), sorter->err);
}

static bool is_vector(const struct stored_tensor *stored, size_t n) {
    return stored->n_dims == 1 && stored->shape[0] == n;
}

/* `delta` has the outputs as its rows. */
static isotile_status add_vectors(struct sorter *sorter, const struct module *module,
                                  const char *stem, struct product_plan delta, bool is_transposed) {
    const struct stored_tensor *bias = module->pieces[PIECE_BIAS];
    const struct stored_tensor *magnitudes = module->pieces[PIECE_MAGNITUDES];
    if (sorter->config->is_dora != (magnitudes != NULL))
        return refuse(sorter, module, ISOTILE_ERR_FORMAT,
                      "must have a lora_magnitude_vector exactly if \"use_dora\" is set");
    if (magnitudes && !module->pieces[PIECE_A])
        return refuse(sorter, module, ISOTILE_ERR_UNSUPPORTED,
                      "is an embedding with DoRA (\"use_dora\"), which is not supported");
    if ((bias && !is_vector(bias, delta.n_rows)) ||
        (magnitudes && !is_vector(magnitudes, delta.n_rows)))
        return refuse(sorter, module, ISOTILE_ERR_FORMAT,
                      "has a bias or magnitudes of another shape than its lora_B calls for");
    if (bias)
        TRY(add_product(sorter, ADAPTER_ADDS,
                        (struct product_plan){join(sorter, stem, ".bias"), 1, 1, 1, delta.n_rows, 1,
                                              .right = {bias, .line_stride = 1}, delta.scale},
                        false));
    if (magnitudes)
        TRY(add_product(
            sorter, ADAPTER_RESCALES,
            (struct product_plan){delta.name,
                                  2,
                                  1,
                                  delta.n_rows,
                                  delta.n_columns,
                                  1,
                                  {magnitudes, .line_stride = 1, .order = delta.left.order},
                                  .scale = 1},
            is_transposed));
    return ISOTILE_OK;
}

/* PEFT does not name the stack of experts that a pair is for, but its shape tells. */
static const char *parameter_of(const struct sorter *sorter, bool is_stack, size_t n_outputs,
                                size_t n_inputs) {
    bool is_fused =
        n_inputs == sorter->model->width && n_outputs == 2 * sorter->model->experts.width;
    return !is_stack ? ".weight" : is_fused ? ".gate_up_proj" : ".down_proj";
}

/* GGUF has the value heads of recurrent layers in another order. Lines of a wrong number are left
 * to be refused with their tensor. */
static struct line_order order_of(const struct sorter *sorter, const char *stem, bool of_inputs,
                                  size_t n_lines) {
    const struct delta_params *d = &sorter->model->delta;
    const struct {
        enum weight_role role;
        size_t first, head_size;
    } modules[] = {{ROLE_DELTA_CHANNELS, (size_t)2 * d->n_key_heads * d->key_size, d->value_size},
                   {ROLE_DELTA_GATE, 0, d->value_size},
                   {ROLE_DELTA_STRENGTHS, 0, 1},
                   {ROLE_DELTA_STEPS, 0, 1},
                   {ROLE_DELTA_OUTPUT, 0, d->value_size}};
    for (size_t i = 0; d->is_tiled && i < COUNT_OF(modules); i++)
        if (str_ends_with(stem, names_role(sorter->model->arch->hf_names, modules[i].role)) &&
            of_inputs == (modules[i].role == ROLE_DELTA_OUTPUT) &&
            n_lines == modules[i].first + d->n_value_heads * modules[i].head_size)
            return (struct line_order){modules[i].first, modules[i].head_size, d->n_key_heads,
                                       d->n_value_heads};
    return (struct line_order){0};
}

/* A is [experts][rank][inputs], and B is [outputs][rank][experts]. */
static isotile_status add_module(struct sorter *sorter, const struct module *module) {
    bool is_embedding = !module->pieces[PIECE_A];
    const struct stored_tensor *a = module->pieces[is_embedding ? PIECE_EMBEDDING_A : PIECE_A];
    const struct stored_tensor *b = module->pieces[is_embedding ? PIECE_EMBEDDING_B : PIECE_B];
    if (!a || !b)
        return refuse(sorter, module, ISOTILE_ERR_FORMAT, "lacks its lora_A or its lora_B");
    if (a->n_dims != 2 || b->n_dims != 2)
        return refuse(sorter, module, ISOTILE_ERR_UNSUPPORTED,
                      "is no matrix; adapters of convolutions are not supported");
    char stem[NAME_BYTES];
    snprintf(stem, sizeof stem, "%s", module->name);
    while (cut(stem, ".base_layer"))
        continue;
    bool is_stack = str_ends_with(stem, ".experts") && sorter->model->experts.count > 0;
    size_t n = is_stack ? sorter->model->experts.count : 1;
    size_t n_outputs = b->shape[0], n_inputs = a->shape[1], rank;
    const char *name = join(sorter, stem, parameter_of(sorter, is_stack, n_outputs, n_inputs));
    if (!name)
        return error_no_memory(sorter->err);
    float scale;
    TRY(adapter_config_find(sorter->config, stem, name, &rank, &scale, sorter->err));
    if (a->shape[0] != n * rank || b->shape[1] != n * rank || !n_outputs || !n_inputs)
        return error_set(sorter->err, ISOTILE_ERR_FORMAT,
                         "%s: the pair of %s has the shapes [%zu, %zu] and [%zu, %zu], but %s "
                         "gives it the rank %zu",
                         sorter->given.name, stem, a->shape[0], n_inputs, n_outputs, b->shape[1],
                         sorter->config->where, rank);
    const struct tensor_names *names = sorter->model->arch->hf_names;
    bool is_transposed = is_stack ? names->has_transposed_experts
                                  : is_embedding || (names->has_transposed_layers &&
                                                     !str_ends_with(stem, "lm_head"));
    struct product_plan delta = {
        name,
        2 + is_stack,
        n,
        n_outputs,
        n_inputs,
        rank,
        {b, 1, n * rank, n, order_of(sorter, stem, false, n_outputs)},
        {a, rank * n_inputs, 1, n_inputs, order_of(sorter, stem, true, n_inputs)},
        scale};
    TRY(add_product(sorter, ADAPTER_ADDS, delta, is_transposed));
    return add_vectors(sorter, module, stem, delta, is_transposed);
}

isotile_status adapter_sort_tensors(struct tensor_set given, const struct adapter_config *config,
                                    const struct model_config *model, struct arena *arena,
                                    struct adapter_tensors *sorted, isotile_error *err) {
    struct sorter sorter = {given, config, model, arena, .sorted = sorted, err};
    *sorted = (struct adapter_tensors){0};
    bool has_room =
        (sorter.modules = arena_array(arena, given.n_tensors + 1, sizeof *sorter.modules));
    for (enum adapter_use use = 0; use < N_ADAPTER_USES; use++) {
        sorter.lists[use] = arena_array(arena, given.n_tensors + 1, sizeof *sorter.lists[use]);
        sorted->sets[use] = (struct tensor_set){given.name, sorter.lists[use]};
        has_room &= sorter.lists[use] != NULL;
    }
    if (!has_room)
        return error_no_memory(err);
    for (size_t i = 0; i < given.n_tensors; i++)
        TRY(sort_tensor(&sorter, &given.tensors[i]));
    for (size_t i = 0; i < sorter.n_modules; i++)
        TRY(add_module(&sorter, &sorter.modules[i]));
    return ISOTILE_OK;
}
