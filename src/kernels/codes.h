/* The contracts of the kernels on codes, and the table that holds one build of them.
 *
 * A code is an unsigned byte that stands for (code - zero) * step. Weights are signed bytes.
 * Products add four of each into a 32-bit sum at once, exactly. Strides count elements. */
#pragma once

#include "kernels/kernels.h"

enum { CODE_COUNT = 256, QUAD = 4, MOST_CODE_LANES = 64 };

/* With weights up to this size, two products add up within 16 bits. */
enum { LARGEST_NARROW_WEIGHT = 64 };

/* How a tensor holds its numbers: as codes, or as floats if `step` is 0. */
typedef struct {
    float step;
    int32_t zero;
} Coding;

static inline bool coding_is_floats(Coding coding) { return coding.step == 0; }

/* The activations that an Ending can do. */
static inline bool ending_takes(ActivationKind kind) {
    return kind == ACTIVATION_NONE || kind == ACTIVATION_CLAMP || kind == ACTIVATION_HARD_SWISH ||
           kind == ACTIVATION_SILU;
}

/* output = activation(rounded(sum * scale + bias) + residual), in the output's coding.
 *
 * Sums start from `starts`, which take out the input's zero. The three arrays have an entry for
 * each channel, and MOST_CODE_LANES more that can be read. */
typedef struct {
    const int32_t *starts;
    const float *scales, *biases;
    struct {
        float step;  /* or 0 for no rounding */
        Clamp steps; /* whole numbers */
    } rounding;
    const void *residual; /* or null; laid out as the output */
    Coding residual_coding;
    Activation activation;
    void *output;
    Coding output_coding;
} Ending;

/* Rows of codes times one panel of weights. The rows are as GemmJob's, with runs of `run_quads`
 * times four codes. For each four, the panel has four weights for each of its columns, which are
 * padded with zeros to whole vectors. Row r and channel c end at r * output_stride + c. */
typedef struct {
    const uint8_t *input;
    Range rows;
    size_t line_rows, line_stride, row_stride;
    struct {
        size_t count, stride;
    } runs_down, runs_across;
    size_t run_quads;
    const int8_t *panel;
    Range channels; /* at most panel_columns */
    size_t output_stride;
    bool prefetches; /* whether to fetch, meanwhile, the panel that lies after this one */
} CodeGemmJob;

/* A window over each channel on its own, on pixels. */
typedef struct {
    const Window *window;
    const uint8_t *input;
    size_t channels, row; /* the output row to compute */
    /* The rest is for a weighted sum. The weights are [block of panel_columns channels][four rows
     * of the window][its column][channel of the block][row of the four], padded with zeros. */
    const int8_t *weights;
    uint8_t zero;  /* the code of the padding */
    void *scratch; /* aligned, of code_window_scratch bytes */
} CodeWindowJob;

static inline size_t code_window_scratch(const Window *window, size_t panel_columns) {
    return multiply_sizes(window_span(&window->x), round_up(window->y.size, QUAD) * panel_columns);
}

/* Four columns of a block of SPARSE_BLOCK_ROWS output channels. */
typedef struct {
    uint16_t columns[QUAD];
    int8_t weights[SPARSE_BLOCK_ROWS][QUAD];
} SparseQuad;

/* Sparse weights times planes of codes. Block b has the quads from firsts[b] up to firsts[b + 1],
 * and column k starts at input + offsets[k]. The output and the residual are codes. Pixels are read
 * and written from a multiple of MOST_CODE_LANES up to the next after their end. */
typedef struct {
    const SparseQuad *quads;
    const uint32_t *firsts, *offsets;
    Range blocks, pixels;
    const uint8_t *input;
    size_t output_stride;
} CodeSparseJob;

/* Copies what one column of the window sees of each plane: for each output column, and for `rows`
 * rows of the padded input that are a stride apart from `first_row` on. */
typedef struct {
    const Window *window;
    int column, first_row;
    size_t rows, channels;
    uint8_t zero; /* the code of the padding */
    const uint8_t *input;
    uint8_t *output;
    size_t input_stride, output_stride;
} CodeShiftJob;

typedef struct {
    const char *name, *note; /* the second for `cleave inspect` */
    const char *base;        /* the name of the Kernels that it goes with */
    bool is_narrow;          /* it takes only narrow weights */
    size_t lanes;            /* sums in a vector */
    size_t panel_columns;    /* the register tile */
    int32_t input_shift;     /* what products take from each code before they multiply it */
    double dot_cycles;       /* for one vector of sums to take in four products each */

    void (*gemm)(const CodeGemmJob *job, const Ending *ending);
    void (*sparse)(const CodeSparseJob *job, const Ending *ending);
    /* The ending's output is that of the image's first pixel. */
    void (*depthwise)(const CodeWindowJob *job, const Ending *ending);
    void (*window_maximum)(const CodeWindowJob *job, uint8_t *output);
    /* Takes the codes themselves for sums. All have the first start, and with no
     * `channels` the first scale and bias too. Else those repeat past the last channel. */
    void (*rescale)(const uint8_t *input, Range elements, size_t channels, const Ending *ending);
    void (*look_up)(const uint8_t *table, const uint8_t *input, uint8_t *output, size_t count);
    void (*column_means)(const uint8_t *input, Coding coding, size_t stride, size_t rows,
                         size_t columns, float *output);
    void (*transpose)(const uint8_t *input, size_t input_stride, size_t rows, size_t columns,
                      uint8_t *output, size_t output_stride);
    void (*shift_planes)(const CodeShiftJob *job);
} CodeKernels;

/* The builds that this CPU can run, from the most basic up; null past the last. */
const CodeKernels *code_kernels_available(size_t index);

/* The best that goes with the kernels. For another machine's, the nearest that this one has. */
const CodeKernels *code_kernels_for(const Kernels *kernels, bool has_narrow_weights);
