/* Checks each build of each kernel against a naive loop, on seeded random sizes. It needs no
 * library, so that it also builds for other architectures. */
#pragma once

#include <math.h>
#include <string.h>

#include "kernels/codes.h"

/* From `low` to `high`, both included. */
int random_int(int low, int high);
Clamp random_clamp(void);
Window random_window(void);

/* These are freed after each case, and have exactly the size asked for. */
void *zeroed(size_t count, size_t size);
float *random_floats(size_t count);
float *nan_floats(size_t count);

/* Planes whose padding and margins hold NaN, which no kernel may let through. */
float *random_planes(size_t channels, size_t pixels, size_t stride);

static inline double clamped(double x, Clamp clamp) { return fmin(fmax(x, clamp.low), clamp.high); }

/* Fails the case unless they agree. An expected NaN stands for "not written". */
void expect(float actual, double expected);

/* The input pixel that a window's position reads for an output pixel, or -1 in the padding. */
int window_source(const Window *window, int pixel, int position);

typedef void Check(const Kernels *kernels);
Check check_bfloat_gemm, check_gemm, check_gemm_one_row, check_sparse, check_sparse_column,
    check_winograd;
Check check_gather_patches, check_window_pixels, check_window_planes;
Check check_activate, check_arithmetic, check_scale_shift, check_reductions, check_transpose;
Check check_blend_bytes, check_normalization, check_columns, check_halves, check_bytes;

typedef void CodeCheck(const CodeKernels *kernels);
CodeCheck check_code_gemm, check_code_sparse, check_code_windows, check_code_planes,
    check_code_runs;
