/* Qwen3 with experts in place of its MLPs. */
#include "model/families.h"

static bool is_listed(const json_t *list, size_t layer) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_integer_value(json_array_get(list, i)) == (json_int_t)layer)
            return true;
    return false;
}

void config_read_qwen3_moe(struct fields *fields, json_t *json, struct model_config *config) {
    config_read_llama(fields, json, config);
    const char *key = json_member(json, "num_local_experts") ? "num_local_experts" : "num_experts";
    struct expert_config *experts = &config->experts;
    experts->count = fields_size(fields, json, key, 128, 0, MAX_EXPERTS);
    if (experts->count == 0)
        return;
    experts->n_chosen = fields_size(fields, json, "num_experts_per_tok", 8, 1, MAX_EXPERTS);
    experts->width = fields_size(fields, json, "moe_intermediate_size", 768, 1, MAX_WIDTH);
    experts->route.normalises = fields_bool(fields, json, "norm_topk_prob", false);
    experts->scale = 1;
    config_check_experts(fields, experts);

    size_t step = fields_size(fields, json, "decoder_sparse_step", 1, 1, INT32_MAX);
    const json_t *dense = json_member(json, "mlp_only_layers");
    bool is_list = !dense || json_is_array(dense);
    for (size_t i = 0; i < json_array_size(dense); i++)
        is_list &= json_is_integer(json_array_get(dense, i));
    if (!is_list)
        fields_fail(fields, ISOTILE_ERR_FORMAT, "\"mlp_only_layers\" must be a list of layers");
    for (size_t i = 0; i < config->n_layers; i++)
        config->layers[i].has_experts = (i + 1) % step == 0 && !is_listed(dense, i);
}
