/* The orders that the definitions promise where a kernel might be tempted to choose. */
#include "backends/rig.h"
#include "support/unit.h"

#include "ops/experts.h"
#include "ops/latent.h"

TEST(equal_experts_come_by_their_numbers) {
    struct rig rig = rig_open(NULL, 1, 1);
    float logits[] = {-0.0f, 1, 0.0f, 1, -1};
    int32_t experts[4] = {0};
    struct op op = {OP_ROUTE,
                    {.scale = 1, .n_parts = 4},
                    {tensor_matrix(logits, DTYPE_F32, 1, COUNT_OF(logits))},
                    {tensor_matrix(experts, DTYPE_I32, 1, 4), rig_floats(&rig, 1, 4)}};
    rig_run(&rig, &op);
    require(memcmp(experts, (int32_t[]){1, 3, 0, 2}, 4 * sizeof(int32_t)) == 0);
    rig_close(&rig);
}

/* The first and the third would give 1 if a rank added them first. */
TEST(rows_are_added_in_the_order_of_their_experts) {
    struct rig rig = rig_open(NULL, 1, 1);
    float parts[] = {1e8f, 1, -1e8f}, weights[] = {1, 1, 1}, sum = 7;
    struct op op = {
        OP_COMBINE,
        {.n_parts = 3},
        {tensor_matrix(parts, DTYPE_F32, 1, 3), tensor_matrix(weights, DTYPE_F32, 1, 3)},
        {tensor_matrix(&sum, DTYPE_F32, 1, 1)}};
    rig_run(&rig, &op);
    require(sum == 0);
    rig_close(&rig);
}

TEST(a_selection_ascends_and_breaks_ties_to_the_lower_entry) {
    const float scores[] = {0, 3, 0, -1, 5, 0, 0};
    uint64_t scratch[2 * COUNT_OF(scores)];
    int32_t selection[4];
    index_select(scores, COUNT_OF(scores), 4, order_row, scratch, selection);
    require(memcmp(selection, (int32_t[]){0, 1, 2, 4}, sizeof selection) == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_experts_come_by_their_numbers),
        cmocka_unit_test(rows_are_added_in_the_order_of_their_experts),
        cmocka_unit_test(a_selection_ascends_and_breaks_ties_to_the_lower_entry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
