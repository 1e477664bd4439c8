/* One instruction set's build of every kernel. CMake compiles this file once for each, and sets
 * SIMD_HEADER, KERNELS_SYMBOL and KERNELS_NAME. */
#include "kernels/bytes.h"
#include "kernels/convert.h"
#include "kernels/elementwise.h"
#include "kernels/gemm.h"
#include "kernels/patches.h"
#include "kernels/reduce.h"
#include "kernels/sparse.h"
#include "kernels/training_table.h"
#include "kernels/transpose.h"
#include "kernels/window.h"
#include "kernels/winograd.h"

const Kernels KERNELS_SYMBOL = {
    .name = KERNELS_NAME,
    .training = &TRAINING_KERNELS,
    .lanes = LANES,
    .gemm_rows = GEMM_ROWS,
    .gemm_columns = (size_t)GEMM_VECTORS * LANES,
    .sparse_vectors = SPARSE_VECTORS,
    .gemm = gemm,
    .sparse = sparse,
    .sparse_column = sparse_column,
    .gather_patches = gather_patches,
    .window_pixels = window_pixels,
    .window_planes = window_planes,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .activate = activate,
    .activate_rows = activate_rows,
    .arithmetic = arithmetic,
    .scale_shift = scale_shift,
    .softmax = softmax,
    .softmax_columns = softmax_columns,
    .log_softmax = log_softmax,
    .log_softmax_columns = log_softmax_columns,
    .exponentiate = exponentiate,
    .find_peak_rows = find_peak_rows,
    .find_peak = find_peak,
    .squared_distance = squared_distance,
    .standardize = standardize,
    .blend = blend,
    .widen = widen,
    .narrow = narrow,
    .dequantize = dequantize,
    .quantize = quantize,
    .sum = sum,
    .column_means = column_means,
    .transpose = transpose,
    .blend_bytes = blend_bytes,
};
