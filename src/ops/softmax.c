/* Softmax and LogSoftmax on float32. */
#include "ops/lines.h"
#include "ops/running.h"

/* Shorter lines than this are turned, so that each lane has one. */
enum { COLUMNS_AT_ONCE = 64, SHORTEST_ROW = 64 };

static bool turns_rows(const Lines *lines) {
    return lines->inner == 1 && lines->length < SHORTEST_ROW;
}

static void prepare_softmax(Layer *layer) {
    layer->thread_floats = turns_rows(layer->state) ? COLUMNS_AT_ONCE * SHORTEST_ROW : 0;
}

static bool takes_logarithm(const Run *run) { return layer_kind(run->layer) == LINE_LOG_SOFTMAX; }

static void run_on_columns(const Run *run, const float *input, size_t stride, size_t columns,
                           float *output) {
    const Kernels *kernels = run->layer->machine->kernels;
    (takes_logarithm(run) ? kernels->log_softmax_columns : kernels->softmax_columns)(
        input, stride, ((const Lines *)run->layer->state)->length, columns, output);
}

static void normalize_rows(const Run *run, Range rows, float *scratch) {
    const Kernels *kernels = run->layer->machine->kernels;
    size_t length = ((const Lines *)run->layer->state)->length;
    for (size_t row = rows.begin, count; row < rows.end; row += count) {
        const float *input = (const float *)run->inputs[0] + row * length;
        float *output = (float *)run->outputs[0] + row * length;
        count = turns_rows(run->layer->state) ? MIN(rows.end - row, (size_t)COLUMNS_AT_ONCE) : 1;
        if (count == 1) {
            (takes_logarithm(run) ? kernels->log_softmax : kernels->softmax)(input, output, length);
            continue;
        }
        kernels->transpose(input, length, count, length, scratch, count);
        run_on_columns(run, scratch, count, count, scratch);
        kernels->transpose(scratch, count, length, count, output, length);
    }
}

static void normalize_columns(const Run *run, Range blocks, float *) {
    const Lines *lines = run->layer->state;
    size_t each = divide_up(lines->inner, COLUMNS_AT_ONCE);
    for (size_t block = blocks.begin; block < blocks.end; block++) {
        size_t column = block % each * COLUMNS_AT_ONCE;
        size_t at = block / each * lines->length * lines->inner + column;
        run_on_columns(run, (const float *)run->inputs[0] + at, lines->inner,
                       MIN(lines->inner - column, (size_t)COLUMNS_AT_ONCE),
                       (float *)run->outputs[0] + at);
    }
}

static bool run_softmax(const Run *run, Error *) {
    const Lines *lines = run->layer->state;
    if (lines->inner == 1)
        run_in_parallel(run, normalize_rows, lines->outer, lines->length + 10);
    else
        run_in_parallel(run, normalize_columns,
                        lines->outer * divide_up(lines->inner, COLUMNS_AT_ONCE),
                        lines->length * COLUMNS_AT_ONCE);
    return true;
}

#define SOFTMAX                                                                                    \
    .required_inputs = 1, .state_size = sizeof(Lines), .general = &op_general_softmax,             \
    .works_in_place = true, .infer = infer_softmax, .prepare = prepare_softmax, .run = run_softmax

const Operator op_softmax = {SOFTMAX, KIND(LINE_SOFTMAX)};
const Operator op_log_softmax = {SOFTMAX, KIND(LINE_LOG_SOFTMAX)};
