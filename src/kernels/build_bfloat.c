/* The dense product again, for a CPU that multiplies pairs of bfloat16 numbers. Each pair takes the
 * place of one float, so only the multiplication differs. */
#include "kernels/half.h"
#include "kernels/vector.h"

#define GEMM_MULTIPLY_ADD vec_dot_bfloat_pairs
#include "kernels/gemm.h"

static void round_to_bfloat(const float *input, uint16_t *output, size_t count) {
    size_t at = 0;
    for (; at + (size_t)2 * LANES <= count; at += (size_t)2 * LANES) {
        Vec pairs = vec_to_bfloat(vec_load(input + at), vec_load(input + at + LANES));
        memcpy(output + at, &pairs, sizeof pairs);
    }
    for (; at < count; at++)
        memcpy(output + at, &(uint16_t){bfloat_of_float(input[at])}, sizeof *output);
}

const BfloatKernels KERNELS_SYMBOL = {gemm, round_to_bfloat};
