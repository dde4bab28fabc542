#include "base/dtype.h"

#include "base/ascii.h"

const struct dtype_info dtype_table[DTYPE_COUNT] = {
    [DTYPE_F32] = {"f32", 1, 4},         [DTYPE_F16] = {"f16", 1, 2},
    [DTYPE_BF16] = {"bf16", 1, 2},       [DTYPE_Q8_0] = {"q8_0", 32, 34},
    [DTYPE_Q4_0] = {"q4_0", 32, 18},     [DTYPE_Q4_1] = {"q4_1", 32, 20},
    [DTYPE_Q5_0] = {"q5_0", 32, 22},     [DTYPE_Q5_1] = {"q5_1", 32, 24},
    [DTYPE_Q4_K] = {"q4_k", 256, 144},   [DTYPE_Q5_K] = {"q5_k", 256, 176},
    [DTYPE_Q6_K] = {"q6_k", 256, 210},   [DTYPE_MXFP4] = {"mxfp4", 32, 17},
    [DTYPE_FP8] = {"fp8", 128, 132},     [DTYPE_FP8_SEPARATE] = {"fp8_separate", 128, 132},
    [DTYPE_Q2_K] = {"q2_k", 256, 84},    [DTYPE_Q3_K] = {"q3_k", 256, 110},
    [DTYPE_IQ4_NL] = {"iq4_nl", 32, 18}, [DTYPE_IQ4_XS] = {"iq4_xs", 256, 136},
    [DTYPE_I32] = {"i32", 1, 4},         [DTYPE_U8] = {"u8", 1, 1},
    [DTYPE_I16] = {"i16", 1, 2},         [DTYPE_I8] = {"i8", 1, 1},
};

bool dtype_parse(const char *name, enum dtype *type) {
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (ascii_compare(name, dtype_table[i].name) == 0) {
            *type = (enum dtype)i;
            return true;
        }
    }
    return false;
}
