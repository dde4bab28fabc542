/* OpenAI's gpt-oss. */
#include "model/families.h"

static const char defaults[] =
    "{\"attention_bias\": true, \"rms_norm_eps\": 1e-5, \"sliding_window\": 128}";

static const char default_rope[] =
    "{\"rope_parameters\": {\"rope_type\": \"yarn\", \"factor\": 32, \"truncate\": false,"
    " \"original_max_position_embeddings\": 4096}}";

static const struct gate_params usual_gate = {.limit = 7, .slope = 1.702f, .offset = 1};

void config_read_gpt_oss(struct fields *fields, json_t *json, struct model_config *config) {
    fields_add_defaults(fields, json, defaults);
    if (!json_member(json, "rope_parameters") && !json_member(json, "rope_scaling")) {
        json_object_del(json, "rope_parameters");
        fields_add_defaults(fields, json, default_rope);
    }
    config_read_llama(fields, json, config);
    config->activation = ACTIVATION_SILU;
    config->gate = (struct gate_params){
        (float)fields_constant(fields, json, "swiglu_limit", usual_gate.limit, 1e-3, 1e30),
        (float)fields_constant(fields, json, "swiglu_alpha", usual_gate.slope, 1e-3, 1e3),
        usual_gate.offset};
    const char *key = json_member(json, "num_experts") ? "num_experts" : "num_local_experts";
    config->experts = (struct expert_config){
        .count = fields_size(fields, json, key, 128, 1, MAX_EXPERTS),
        .n_chosen = fields_size(fields, json, "num_experts_per_tok", 4, 1, MAX_EXPERTS),
        .width = config->mlp_width,
        .route.normalises = true,
        .scale = 1,
        .bias = REQUIRED};
    config_check_experts(fields, &config->experts);
    for (size_t i = 0; i < config->n_layers; i++)
        config->layers[i].has_experts = true;
}

void gguf_read_gpt_oss(struct fields *fields, json_t *json, struct model_config *config) {
    gguf_read_experts(fields, json, config);
    config->experts.bias = REQUIRED;
    config->gate = usual_gate;
    /* Older files lack the key, though the model has it. */
    config->ropes[MAIN_ROPE].truncates =
        fields_bool(fields, json, "rope.scaling.yarn_truncate", false);
}
