/* The kernels on codes. */
#include "check.h"

enum { UNTOUCHED = 77 };

static size_t random_size(int low, size_t high) { return (size_t)random_int(low, (int)high); }

/* Often at their extremes, where a product that saturates would show. */
static void *random_bytes(size_t count, uint8_t least, uint8_t most) {
    uint8_t *bytes = zeroed(count, 1);
    bool are_extreme = random_int(0, 3) == 0;
    for (size_t i = 0; i < count; i++)
        bytes[i] = !are_extreme ? (uint8_t)random_int(0, 255) : random_int(0, 1) ? least : most;
    return bytes;
}

static uint8_t *random_codes(size_t count) { return random_bytes(count, 0, 255); }

static int8_t *random_weights(const CodeKernels *kernels, size_t count) {
    int8_t *weights = random_bytes(count, 128, 127);
    for (size_t i = 0; kernels->is_narrow && i < count; i++)
        weights[i] = (int8_t)CLAMP(weights[i], -LARGEST_NARROW_WEIGHT, LARGEST_NARROW_WEIGHT);
    return weights;
}

static Coding random_coding(void) {
    return (Coding){(float)random_int(1, 9) / 64, random_int(0, 255)};
}

/* Sums of `depth` products come out at a few units. */
static Ending random_ending(size_t channels, size_t outputs, size_t depth, bool only_codes) {
    const Activation activations[] = {{ACTIVATION_NONE},
                                      {ACTIVATION_CLAMP, 0, INFINITY},
                                      {ACTIVATION_CLAMP, -0.3F, 1.1F},
                                      {ACTIVATION_HARD_SWISH, 1.F / 6, 0.5F},
                                      {ACTIVATION_SILU}};
    size_t padded = channels + MOST_CODE_LANES;
    int32_t *starts = zeroed(padded, sizeof *starts);
    float *scales = random_floats(padded);
    for (size_t c = 0; c < padded; c++) {
        starts[c] = random_int(-999, 999);
        scales[c] /= 4000 * sqrtf((float)depth);
    }
    Ending ending = {starts, scales, random_floats(padded),
                     .activation = activations[random_int(0, 4)]};
    if (only_codes || random_int(0, 3))
        ending.output_coding = random_coding();
    bool makes_floats = coding_is_floats(ending.output_coding);
    ending.output =
        makes_floats ? nan_floats(outputs) : memset(zeroed(outputs, 1), UNTOUCHED, outputs);
    if (random_int(0, 1))
        return ending;
    if (only_codes || random_int(0, 1))
        ending.residual_coding = random_coding();
    ending.residual = coding_is_floats(ending.residual_coding) ? (void *)random_floats(outputs)
                                                               : random_codes(outputs);
    if (random_int(0, 1))
        ending.rounding.step = 0.03F, ending.rounding.steps = (Clamp){-20, 90};
    return ending;
}

static double activated(Activation a, double x) {
    return a.kind == ACTIVATION_CLAMP        ? clamped(x, (Clamp){a.a, a.b})
           : a.kind == ACTIVATION_HARD_SWISH ? x * clamped(a.a * x + a.b, (Clamp){0, 1})
           : a.kind == ACTIVATION_SILU       ? x / (1 + exp(-x))
                                             : x;
}

/* Floats may round such a number either way. */
static bool is_near_tie(double x) { return fabs(x - floor(x) - 0.5) < 1e-3; }

static void expect_ended(const Ending *ending, size_t at, size_t channel, int64_t sum) {
    double x = (double)sum * ending->scales[channel] + ending->biases[channel];
    if (ending->rounding.step != 0) {
        x = clamped(x / ending->rounding.step, ending->rounding.steps);
        if (is_near_tie(x))
            return;
        x = nearbyint(x) * ending->rounding.step;
    }
    Coding coding = ending->residual_coding;
    if (ending->residual && coding_is_floats(coding))
        x += ((const float *)ending->residual)[at];
    else if (ending->residual)
        x += (((const uint8_t *)ending->residual)[at] - coding.zero) * (double)coding.step;
    x = activated(ending->activation, x);
    coding = ending->output_coding;
    if (coding_is_floats(coding))
        expect(((float *)ending->output)[at], x);
    else if (!is_near_tie(x / coding.step))
        expect(((uint8_t *)ending->output)[at],
               clamped(nearbyint(x / coding.step) + coding.zero, (Clamp){0, 255}));
}

static void expect_untouched(const Ending *ending, size_t at) {
    if (coding_is_floats(ending->output_coding))
        expect(((float *)ending->output)[at], NAN);
    else
        expect(((uint8_t *)ending->output)[at], UNTOUCHED);
}

static int64_t row_product(const CodeKernels *kernels, const CodeGemmJob *job, size_t row,
                           size_t column) {
    const uint8_t *start = job->input + row / job->line_rows * job->line_stride +
                           row % job->line_rows * job->row_stride;
    size_t width = round_up(range_size(job->channels), kernels->lanes),
           length = job->run_quads * QUAD;
    int64_t sum = 0;
    for (size_t run = 0; run < job->runs_down.count * job->runs_across.count; run++)
        for (size_t k = 0; k < length; k++) {
            int code = start[run / job->runs_across.count * job->runs_down.stride +
                             run % job->runs_across.count * job->runs_across.stride + k];
            sum += (int64_t)(code - kernels->input_shift) *
                   job->panel[((run * length + k) / QUAD * width + column) * QUAD + k % QUAD];
        }
    return sum;
}

void check_code_gemm(const CodeKernels *kernels) {
    CodeGemmJob job = {.input = random_codes(1500), .rows.begin = random_size(0, 3)};
    job.rows.end = job.rows.begin + random_size(1, 14);
    job.line_rows = random_size(1, 9);
    job.line_stride = random_size(1, 50);
    job.row_stride = random_size(1, 20);
    job.runs_down.count = random_size(1, 2);
    job.runs_down.stride = random_size(1, 50);
    job.runs_across.count = random_size(1, 2);
    job.runs_across.stride = random_size(1, 20);
    job.run_quads = random_size(1, 3);
    job.channels.begin = random_size(0, 5);
    size_t columns = random_size(1, kernels->panel_columns);
    size_t width = round_up(columns, kernels->lanes);
    job.channels.end = job.channels.begin + (random_int(0, 1) ? columns : width);
    job.output_stride = job.channels.end + random_size(0, 3);
    job.prefetches = random_int(0, 1);
    size_t depth = job.runs_down.count * job.runs_across.count * job.run_quads * QUAD;
    size_t outputs = job.rows.end * job.output_stride;
    job.panel = random_weights(kernels, depth * width);
    Ending ending = random_ending(job.channels.end, outputs, depth, false);
    kernels->gemm(&job, &ending);
    for (size_t i = 0; i < outputs; i++) {
        size_t row = i / job.output_stride, c = i % job.output_stride;
        if (row < job.rows.begin || c < job.channels.begin || c >= job.channels.end)
            expect_untouched(&ending, i);
        else
            expect_ended(&ending, i, c,
                         ending.starts[c] +
                             row_product(kernels, &job, row, c - job.channels.begin));
    }
}

void check_code_sparse(const CodeKernels *kernels) {
    enum { BLOCKS = 3, COLUMNS = 20, STRIDE = 2 * MOST_CODE_LANES, MOST_QUADS = 3 };
    uint32_t firsts[BLOCKS + 1] = {}, offsets[COLUMNS];
    for (size_t b = 0; b < BLOCKS; b++)
        firsts[b + 1] = firsts[b] + (uint32_t)random_int(0, MOST_QUADS);
    for (size_t k = 0; k < COLUMNS; k++)
        offsets[k] = (uint32_t)random_int(0, 300);
    SparseQuad *quads = (SparseQuad *)random_weights(kernels, firsts[BLOCKS] * sizeof *quads);
    for (size_t i = 0; i < (size_t)firsts[BLOCKS] * QUAD; i++)
        quads[i / QUAD].columns[i % QUAD] %= COLUMNS;
    CodeSparseJob job = {
        quads, firsts, offsets, {random_size(0, 1), BLOCKS}, .input = random_codes(300 + STRIDE),
        STRIDE};
    job.pixels.begin = random_size(0, 1) * MOST_CODE_LANES;
    job.pixels.end = random_size((int)job.pixels.begin + 1, STRIDE);
    size_t channels = (size_t)BLOCKS * SPARSE_BLOCK_ROWS;
    Ending ending = random_ending(channels, channels * STRIDE, MOST_QUADS, true);
    kernels->sparse(&job, &ending);
    for (size_t i = 0; i < channels * STRIDE; i++) {
        size_t c = i / STRIDE, pixel = i % STRIDE, block = c / SPARSE_BLOCK_ROWS;
        int64_t sum = ending.starts[c];
        for (size_t k = (size_t)firsts[block] * QUAD; k < (size_t)firsts[block + 1] * QUAD; k++)
            sum += (int64_t)quads[k / QUAD].weights[c % SPARSE_BLOCK_ROWS][k % QUAD] *
                   (job.input[offsets[quads[k / QUAD].columns[k % QUAD]] + pixel] -
                    kernels->input_shift);
        if (block < job.blocks.begin || pixel < job.pixels.begin ||
            pixel >= round_up(job.pixels.end, MOST_CODE_LANES))
            expect_untouched(&ending, i);
        else if (pixel < job.pixels.end)
            expect_ended(&ending, i, c, sum);
    }
}

/* A few rows tell as much as many. */
static Window low_window(void) {
    Window w = random_window();
    int dropped = MAX(w.y.output - 3, 0);
    dropped = MIN(dropped, (w.y.input - 1) / w.y.stride);
    w.y.output -= dropped, w.y.input -= dropped * w.y.stride;
    return w;
}

void check_code_windows(const CodeKernels *kernels) {
    Window w = low_window();
    size_t block = kernels->panel_columns, channels = random_size(1, block + kernels->lanes);
    size_t rows = round_up(w.y.size, QUAD), line = w.x.output * channels;
    int8_t *weights = random_weights(kernels, round_up(channels, block) * rows * w.x.size);
    for (size_t i = 0; i < round_up(channels, block) * rows * w.x.size; i++)
        if (i / QUAD / block / w.x.size % (rows / QUAD) * QUAD + i % QUAD >= (size_t)w.y.size)
            weights[i] = 0;
    uint8_t *scratch = zeroed(code_window_scratch(&w, block) + CACHE_LINE, 1);
    CodeWindowJob job = {&w, random_codes(channels * w.y.input * w.x.input), channels,
                         .weights = weights, .scratch = scratch + -(uintptr_t)scratch % CACHE_LINE};
    job.row = random_size(0, (size_t)w.y.output - 1);
    job.zero = (uint8_t)random_int(0, 255);
    size_t outputs = (job.row + 1) * line;
    Ending ending = random_ending(channels, outputs, rows * w.x.size, false);
    uint8_t *maxima = zeroed(outputs, 1);
    kernels->depthwise(&job, &ending);
    kernels->window_maximum(&job, maxima);
    for (size_t i = job.row * line; i < outputs; i++) {
        size_t c = i % channels;
        int64_t sum = ending.starts[c];
        int most = 0;
        for (size_t p = 0; p < rows * w.x.size; p++) {
            size_t y = p / w.x.size, x = p % w.x.size;
            int source = y < (size_t)w.y.size ? window_source(&w, (int)(i / channels), (int)p) : -1;
            int code = source < 0 ? job.zero : job.input[source * channels + c];
            size_t column = (c / block * rows / QUAD + y / QUAD) * w.x.size + x;
            sum += (int64_t)(code - kernels->input_shift) *
                   weights[(column * block + c % block) * QUAD + y % QUAD];
            most = source < 0 ? most : MAX(most, code);
        }
        expect_ended(&ending, i, c, sum);
        expect(maxima[i], most);
    }
}

void check_code_planes(const CodeKernels *kernels) {
    Window w = low_window();
    int column = random_int(0, w.x.size - 1), row = random_int(0, w.y.size - 1);
    size_t pixels = (size_t)w.y.output * w.x.output;
    size_t plane = (size_t)w.y.input * w.x.input;
    uint8_t *planes = random_codes(2 * plane), *shifted = zeroed(2, pixels);
    kernels->shift_planes(&(CodeShiftJob){&w, column, row * w.y.dilation, (size_t)w.y.output, 2,
                                          UNTOUCHED, planes, shifted, plane, pixels});
    for (size_t i = 0; i < 2 * pixels; i++) {
        int source = window_source(&w, (int)(i % pixels), row * w.x.size + column);
        expect(shifted[i], source < 0 ? UNTOUCHED : planes[i / pixels * plane + source]);
    }
    size_t rows = random_int(0, 3) ? random_size(1, 40) : 3, columns = random_size(1, 70);
    size_t from = columns + random_size(0, 1), to = rows + random_size(0, 1);
    uint8_t *input = random_codes(rows * from), *output = zeroed(columns * to, 1);
    kernels->transpose(input, from, rows, columns, output, to);
    for (size_t i = 0; i < columns * to; i++)
        expect(output[i], i % to < rows ? input[i % to * from + i / to] : 0);
}

void check_code_runs(const CodeKernels *kernels) {
    size_t rows = random_size(1, 4), columns = random_size(1, 150), count = rows * columns;
    uint8_t *input = random_codes(count), *table = random_codes(CODE_COUNT),
            *found = zeroed(count, 1);
    float *means = nan_floats(columns);
    Coding coding = random_coding();
    size_t first = random_size(0, count - 1), channels = random_int(0, 1) ? columns : 0;
    Ending ending = random_ending(columns, count, 1, false);
    for (size_t c = 0; c < MOST_CODE_LANES; c++) {
        ((float *)ending.scales)[columns + c] = ending.scales[c];
        ((float *)ending.biases)[columns + c] = ending.biases[c];
    }
    kernels->look_up(table, input, found, count);
    kernels->column_means(input, coding, columns, rows, columns, means);
    kernels->rescale(input, (Range){first, count}, channels, &ending);
    for (size_t i = 0; i < count; i++) {
        expect(found[i], table[input[i]]);
        if (i < first)
            expect_untouched(&ending, i);
        else
            expect_ended(&ending, i, channels ? i % channels : 0, input[i] + ending.starts[0]);
    }
    for (size_t c = 0; c < columns; c++) {
        double sum = 0;
        for (size_t r = 0; r < rows; r++)
            sum += input[r * columns + c] - coding.zero;
        expect(means[c], sum * coding.step / (double)rows);
    }
}
