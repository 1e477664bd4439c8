/* The product of bfloat16 pairs. Its loops are those that check_gemm covers. */
#include "check.h"
#include "kernels/half.h"

static uint16_t *rounded(const BfloatKernels *kernels, size_t count) {
    const float *floats = random_floats(count);
    uint16_t *halves = zeroed(count, sizeof *halves);
    kernels->round(floats, halves, count);
    for (size_t i = 0; i < count; i++)
        expect(halves[i], bfloat_of_float(floats[i]));
    return halves;
}

void check_bfloat_gemm(const Kernels *kernels) {
    const BfloatKernels *bfloat = kernels_bfloat(kernels);
    if (!bfloat)
        return;
    size_t rows = (size_t)random_int(1, 9), pairs = (size_t)random_int(1, 9);
    size_t columns = (size_t)random_int(1, (int)kernels->gemm_columns);
    size_t width = round_up(columns, kernels->lanes);
    const uint16_t *input = rounded(bfloat, 2 * rows * pairs),
                   *panel = rounded(bfloat, 2 * pairs * width);
    GemmJob job = {.input = (const float *)input,
                   .rows.end = rows,
                   .line_rows = SIZE_MAX,
                   .row_stride = pairs,
                   .runs_down.count = 1,
                   .runs_across.count = 1,
                   .run_length = pairs,
                   .panel = (const float *)panel,
                   .columns = columns,
                   .output = nan_floats(rows * columns),
                   .output_stride = columns,
                   .clamp = random_clamp()};
    bfloat->gemm(&job);
    for (size_t i = 0; i < rows * columns; i++) {
        double sum = 0;
        for (size_t k = 0; k < 2 * pairs; k++)
            sum += (double)float_of_bfloat(input[i / columns * 2 * pairs + k]) *
                   float_of_bfloat(panel[(k / 2 * width + i % columns) * 2 + k % 2]);
        expect(job.output[i], clamped(sum, job.clamp));
    }
}
