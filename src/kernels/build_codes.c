/* One build of the kernels on codes. CMake compiles this file once for each, and sets SIMD_HEADER,
 * CODES_HEADER, KERNELS_SYMBOL, KERNELS_NAME and BASE_NAME. */
#include "kernels/code_gemm.h"
#include "kernels/code_runs.h"
#include "kernels/code_sparse.h"
#include "kernels/code_window.h"

const CodeKernels KERNELS_SYMBOL = {
    .name = KERNELS_NAME,
    .note = "quantised, on " KERNELS_NAME,
    .base = BASE_NAME,
#ifdef HAS_NARROW_WEIGHTS
    .is_narrow = true,
#endif
    .lanes = LANES,
    .panel_columns = DOT_COLUMNS,
    .input_shift = DOT_INPUT_SHIFT,
    .dot_cycles = DOT_CYCLES,
    .gemm = code_gemm,
    .sparse = code_sparse,
    .depthwise = code_depthwise,
    .window_maximum = code_window_maximum,
    .rescale = code_rescale,
    .look_up = code_look_up,
    .column_means = code_column_means,
    .transpose = code_transpose,
    .shift_planes = code_shift_planes,
};
