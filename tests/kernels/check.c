#include "check.h"

#include <stdio.h>
#include <stdlib.h>

enum { CASES = 600, CODE_CASES = 200 };

static unsigned short seed[3];
static void *blocks[32];
static size_t block_count;
static bool case_failed;

int random_int(int low, int high) { return low + (int)(nrand48(seed) % (high - low + 1)); }

Clamp random_clamp(void) {
    const Clamp clamps[] = {{-INFINITY, INFINITY}, {0, INFINITY}, {-0.25F, 0.5F}};
    return clamps[random_int(0, 2)];
}

static WindowAxis random_axis(int size, int stride, int dilation) {
    int reach = (size - 1) * dilation + 1;
    WindowAxis axis = {random_int(reach, reach + 40),
                       0,
                       size,
                       stride,
                       dilation,
                       random_int(0, 1) ? size / 2 : random_int(0, size - 1)};
    axis.output = (axis.input + axis.pad + random_int(0, size - 1) - reach) / stride + 1;
    return axis;
}

/* Half are the square windows that have their own copies of the loops. */
Window random_window(void) {
    const int sizes[] = {2, 3, 3, 5, 7}, size = sizes[random_int(0, 4)], stride = random_int(1, 2);
    WindowAxis axes[2];
    bool is_common = random_int(0, 1);
    for (int i = 0; i < 2; i++) {
        int any_size = random_int(1, 4), any_stride = random_int(1, 3), dilation = random_int(1, 2);
        axes[i] =
            is_common ? random_axis(size, stride, 1) : random_axis(any_size, any_stride, dilation);
    }
    return (Window){axes[0], axes[1]};
}

int window_source(const Window *w, int pixel, int position) {
    int y = pixel / w->x.output * w->y.stride - w->y.pad + position / w->x.size * w->y.dilation;
    int x = pixel % w->x.output * w->x.stride - w->x.pad + position % w->x.size * w->x.dilation;
    return y >= 0 && y < w->y.input && x >= 0 && x < w->x.input ? y * w->x.input + x : -1;
}

void *zeroed(size_t count, size_t size) {
    void *block = calloc(MAX(count, 1), size);
    if (!block || block_count == COUNT_OF(blocks))
        abort();
    return blocks[block_count++] = block;
}

float *random_floats(size_t count) {
    float *floats = zeroed(count, sizeof(float));
    for (size_t i = 0; i < count; i++)
        floats[i] = (float)(2 * erand48(seed) - 1);
    return floats;
}

float *nan_floats(size_t count) {
    float *floats = zeroed(count, sizeof(float));
    for (size_t i = 0; i < count; i++)
        floats[i] = NAN;
    return floats;
}

float *random_planes(size_t channels, size_t pixels, size_t stride) {
    float *planes = nan_floats(channels * stride + (size_t)2 * PLANE_MARGIN) + PLANE_MARGIN;
    const float *values = random_floats(channels * pixels);
    for (size_t c = 0; c < channels; c++)
        memcpy(planes + c * stride, values + c * pixels, pixels * sizeof(float));
    return planes;
}

void expect(float actual, double expected) {
    bool agrees = isnan(expected) ? isnan(actual)
                                  : actual == expected ||
                                        fabs(actual - expected) <= 3e-5 * fmax(1, fabs(expected));
    if (!agrees && !case_failed)
        printf("  got %g, expected %g\n", actual, expected);
    case_failed |= !agrees;
}

static void start_case(int number) {
    memcpy(seed, (unsigned short[]){7, (unsigned short)(number * 40503), (unsigned short)number},
           sizeof seed);
    case_failed = false;
}

static bool end_case(const char *build, const char *name, int number) {
    while (block_count > 0)
        free(blocks[--block_count]);
    if (case_failed)
        printf("FAILED: %s %s, case %d\n", build, name, number);
    return !case_failed;
}

static bool passes(Check *check, const Kernels *kernels, const char *name) {
    for (int i = 0; i < CASES; i++) {
        start_case(i);
        check(kernels);
        if (!end_case(kernels->name, name, i))
            return false;
    }
    return true;
}

#define CHECK(name) {#name, check_##name}

static size_t count_code_failures(const CodeKernels *kernels) {
    static const struct {
        const char *name;
        CodeCheck *check;
    } CHECKS[] = {CHECK(code_gemm), CHECK(code_sparse), CHECK(code_windows), CHECK(code_planes),
                  CHECK(code_runs)};
    size_t failures = 0;
    for (size_t c = 0; c < COUNT_OF(CHECKS); c++) {
        bool ok = true;
        for (int i = 0; ok && i < CODE_CASES; i++) {
            start_case(i);
            CHECKS[c].check(kernels);
            ok = end_case(kernels->name, CHECKS[c].name, i);
        }
        failures += !ok;
    }
    printf("%s on codes: %zu passed, %zu failed\n", kernels->name, COUNT_OF(CHECKS) - failures,
           failures);
    return failures;
}

int main(void) {
    static const struct {
        const char *name;
        Check *check;
    } CHECKS[] = {
        CHECK(bfloat_gemm),   CHECK(gemm),      CHECK(gemm_one_row),   CHECK(sparse),
        CHECK(sparse_column), CHECK(winograd),  CHECK(gather_patches), CHECK(window_pixels),
        CHECK(window_planes), CHECK(activate),  CHECK(arithmetic),     CHECK(scale_shift),
        CHECK(reductions),    CHECK(transpose), CHECK(blend_bytes),    CHECK(normalization),
        CHECK(columns),       CHECK(halves),    CHECK(bytes)};
    size_t failures = 0;
    const Kernels *kernels;
    for (size_t build = 0; (kernels = kernels_available(build)); build++) {
        size_t passed = 0;
        for (size_t i = 0; i < COUNT_OF(CHECKS); i++)
            passed += passes(CHECKS[i].check, kernels, CHECKS[i].name);
        printf("%s: %zu passed, %zu failed\n", kernels->name, passed, COUNT_OF(CHECKS) - passed);
        failures += COUNT_OF(CHECKS) - passed;
    }
    for (size_t build = 0; code_kernels_available(build); build++)
        failures += count_code_failures(code_kernels_available(build));
    return failures > 0;
}
