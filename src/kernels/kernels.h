/* The microkernels' contracts, and the table that holds one instruction set's build of them.
 *
 * Kernels check nothing and allocate nothing. Strides count floats. */
#pragma once

#include "base/error.h"
#include "base/sizes.h"

/* Kernels that slide over planes load whole vectors and mask the lanes that fall outside. So
 * planes have this many readable floats before the first and after the last. */
enum { PLANE_MARGIN = 32 };

typedef struct {
    float low, high;
} Clamp;

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_CLAMP,        /* to [a, b] */
    ACTIVATION_LEAKY_RELU,   /* with slope a */
    ACTIVATION_HARD_SIGMOID, /* a x + b, clamped to [0, 1] */
    ACTIVATION_HARD_SWISH,   /* x times that */
    ACTIVATION_ABS,
    ACTIVATION_NEGATE,
    ACTIVATION_SQUARE,
    ACTIVATION_CUBE,
    ACTIVATION_ROUND,
    ACTIVATION_FLOOR,
    ACTIVATION_CEILING,
    ACTIVATION_SIGMOID, /* from here on they take several times as long */
    ACTIVATION_SILU,
    ACTIVATION_ROOT,
    ACTIVATION_RECIPROCAL,
    ACTIVATION_EXP,
    ACTIVATION_TANH,
    ACTIVATION_ERF,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_ELU, /* with the factor a below zero, and all times b */
    ACTIVATION_LOG,
    ACTIVATION_SOFTPLUS,
    ACTIVATION_SINE,
    ACTIVATION_COSINE,
    ACTIVATION_MISH,
} ActivationKind;

typedef struct {
    ActivationKind kind;
    float a, b;
} Activation;

typedef enum {
    ARITHMETIC_ADD,
    ARITHMETIC_SUB,
    ARITHMETIC_MUL,
    ARITHMETIC_DIV,
    ARITHMETIC_MIN,
    ARITHMETIC_MAX,
    ARITHMETIC_PRELU, /* a, times b where a is negative */
} Arithmetic;

typedef struct {
    uint32_t offset;
    float weight;
} Tap;

/* A byte stands for (byte - zero) * step. */
typedef struct {
    float step;
    int32_t zero;
    bool is_signed;
} ByteScale;

/* A run of floats (step 1), or one float repeated (step 0). */
typedef struct {
    const float *data;
    size_t step;
} Operand;

typedef struct {
    int input, output, size, stride, dilation, pad;
} WindowAxis;

typedef struct {
    WindowAxis y, x;
} Window;

/* How much of the input, padding included, the windows cover. */
static inline size_t window_span(const WindowAxis *axis) {
    return (size_t)(axis->output - 1) * axis->stride + (size_t)(axis->size - 1) * axis->dilation +
           1;
}

enum { ROW_PANELS = 4 };

/* output = clamp(rows x panel + bias + residual).
 *
 * Row r starts at input + (r / line_rows) * line_stride + (r % line_rows) * row_stride, and is made
 * of a grid of runs of `run_length` floats: so a row can be an image patch, read in place.
 * The panel holds, for each float of a row, `columns` weights padded with zeros to whole vectors.
 * The bias is padded likewise. The first row alone, if it is one run, may take ROW_PANELS whole
 * panels at once. */
typedef struct {
    const float *input;
    Range rows;
    size_t line_rows, line_stride, row_stride;
    struct {
        size_t count, stride;
    } runs_down, runs_across;
    size_t run_length;
    const float *panel;
    size_t columns;        /* at most gemm_columns for each panel */
    const float *bias;     /* or null */
    const float *residual; /* or null; laid out as the output */
    float *output;         /* of rows.begin */
    size_t output_stride;
    Clamp clamp;
    bool prefetches; /* whether to fetch, meanwhile, the panel that lies after this one */
} GemmJob;

enum { SPARSE_BLOCK_ROWS = 4, SPARSE_GROUP_ROWS = 3 };

/* Rows that take `count` steps together. A step of single rows takes an offset and a value for
 * each. A block is SPARSE_BLOCK_ROWS rows from the first on, which share one offset. */
typedef struct {
    uint16_t count, rows[SPARSE_GROUP_ROWS];
} SparseGroup;

/* output = clamp(sparse matrix x input + (bias or sums) + residual), where every row is `vectors`
 * whole vectors. An offset says where in the input a row starts: in floats, or else in strides. */
typedef struct {
    const SparseGroup *groups;
    size_t group_count, block_rows;
    const uint16_t *offsets;
    const float *values;
    const float *input;
    size_t input_stride;      /* or 0 */
    size_t vectors;           /* at most sparse_tile_vectors */
    const float *bias, *sums; /* the second if the first is null */
    size_t sums_stride;
    const float *residual; /* or null; laid out as the output */
    float *output;
    size_t output_stride;
    Clamp clamp;
    bool prefetches; /* whether to fetch what follows the output's rows, and the residual's */
} SparseJob;

/* Copies what a run of output pixels reads from planes: one row of `vectors` vectors for each
 * channel and window position, with zeros for the padding. */
typedef struct {
    const Window *window;
    const float *input;
    size_t plane_stride, channels, first_pixel, vectors;
    float *rows;
    size_t row_stride;
} PatchJob;

/* Each channel on its own: a weighted sum of the window, or its maximum where `weights` is null. */
typedef struct {
    const Window *window;
    const float *input;
    float *output;
    size_t channels;
    const float *weights; /* [position][channel] for pixels, [channel][position] for planes */
    const float *bias;
    Clamp clamp;
    Range rows;                         /* pixels only: the output rows to compute */
    size_t input_stride, output_stride; /* planes only */
} WindowJob;

/* One tile of Winograd's F(m x m, 3 x 3), for an m of 2 or 4. The (m + 2)^2 transformed positions
 * are `position_stride` apart. Only the pixels in `rows` and `columns` of the tile exist. */
typedef struct {
    int m;
    size_t channels; /* of the output: its positions are read in whole vectors */
    size_t position_stride, pixel_stride, line_stride;
    Range rows, columns;
} WinogradTile;

enum { BLEND_FRACTION_BITS = 22 };

typedef struct TrainingKernels TrainingKernels; /* see training.h */

typedef struct {
    /* Each float of the rows and of the panel is a pair of bfloat16 numbers. */
    void (*gemm)(const GemmJob *job);
    /* The output may start where the input does. */
    void (*round)(const float *input, uint16_t *output, size_t count);
} BfloatKernels;

typedef struct {
    const char *name;
    size_t lanes;                   /* floats in a vector */
    size_t gemm_rows, gemm_columns; /* the register tile */
    size_t sparse_vectors;          /* the register tile, for single rows */

    void (*gemm)(const GemmJob *job);
    void (*sparse)(const SparseJob *job);
    /* The same matrix times one column. Its rows are single, and `input_stride` and `vectors` are
     * not used. */
    void (*sparse_column)(const SparseJob *job);
    void (*gather_patches)(const PatchJob *job);
    void (*window_pixels)(const WindowJob *job);
    void (*window_planes)(const WindowJob *job);
    /* `pixels` is the tile's first pixel that exists. */
    void (*winograd_input)(const WinogradTile *tile, const float *pixels, float *positions);
    void (*winograd_output)(const WinogradTile *tile, const float *positions, const float *bias,
                            const float *residual, Clamp clamp, float *pixels);

    const TrainingKernels *training;
    const BfloatKernels *bfloat; /* Null, but in the copy of a model that is to use them */

    void (*activate)(Activation activation, const float *input, float *output, size_t count);
    /* In place. */
    void (*activate_rows)(Activation activation, float *values, size_t stride, size_t rows,
                          size_t columns);
    void (*arithmetic)(Arithmetic kind, Operand a, Operand b, Clamp clamp, float *output,
                       size_t count);
    /* `scale` and `shift` have the same step. */
    void (*scale_shift)(const float *input, Operand scale, Operand shift, Clamp clamp,
                        float *output, size_t count);
    void (*softmax)(const float *input, float *output, size_t count);
    void (*softmax_columns)(const float *input, size_t stride, size_t rows, size_t columns,
                            float *output);
    void (*log_softmax)(const float *input, float *output, size_t count);
    void (*log_softmax_columns)(const float *input, size_t stride, size_t rows, size_t columns,
                                float *output);
    /* Softmax of the inputs times a positive factor, but for the division: it returns the sum. That
     * is 0 if all inputs are -infinity. */
    float (*exponentiate)(const float *input, float factor, float *output, size_t count);
    /* For each column, the first row where it times `sign` is largest; NaN unless all are finite.
     */
    void (*find_peak_rows)(const float *input, size_t stride, size_t rows, size_t columns,
                           float sign, float *output);
    /* The same for one run; SIZE_MAX unless all are finite. */
    size_t (*find_peak)(const float *input, float sign, size_t count);
    float (*squared_distance)(const float *input, float centre, size_t count);
    /* (input - centre) * factor * scale + shift */
    void (*standardize)(const float *input, float centre, float factor, Operand scale,
                        Operand shift, float *output, size_t count);
    /* A weighted sum of the runs that start at the taps' offsets. */
    void (*blend)(const float *input, const Tap *taps, size_t tap_count, float *output,
                  size_t count);
    void (*widen)(const uint16_t *input, bool is_bfloat, float *output, size_t count);
    void (*narrow)(const float *input, bool is_bfloat, uint16_t *output, size_t count);
    void (*dequantize)(const uint8_t *input, ByteScale scale, float *output, size_t count);
    void (*quantize)(const float *input, ByteScale scale, uint8_t *output, size_t count);
    float (*sum)(const float *input, size_t count);
    void (*column_means)(const float *input, size_t stride, size_t rows, size_t columns,
                         float *output);
    void (*transpose)(const float *input, size_t input_stride, size_t rows, size_t columns,
                      float *output, size_t output_stride);
    /* A weighted sum of `taps` runs of bytes that lie `stride` bytes apart, rounded and clamped. */
    void (*blend_bytes)(const uint8_t *input, size_t stride, const int32_t *weights, size_t taps,
                        uint8_t *output, size_t count);
} Kernels;

/* A tile of blocks has as many sums as the dense one. */
static inline size_t sparse_tile_vectors(const Kernels *kernels, size_t block_rows) {
    size_t sums = kernels->gemm_rows * kernels->gemm_columns / kernels->lanes;
    return block_rows > 1 ? MAX(sums / block_rows, 1) : kernels->sparse_vectors;
}

/* The builds that this CPU can run, from the most basic up; null past the last. */
const Kernels *kernels_available(size_t index);

/* Null unless this CPU has some that go with these. */
const BfloatKernels *kernels_bfloat(const Kernels *kernels);

/* The best of them, or the one that the environment variable CLEAVE_ISA names. */
const Kernels *kernels_select(Error *error);
