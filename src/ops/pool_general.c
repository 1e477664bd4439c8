/* The general form of pooling, and the operators that undo a window: MaxUnpool and Col2Im. */
#include "ops/pool.h"
#include "ops/running.h"
#include "ops/sliding.h"

static bool infer_general_pool(Layer *layer, Error *error) {
    Volume *volume = layer->state;
    Integers sizes;
    Shape shape;
    if (!read_attribute_integers(&sizes, layer, "kernel_shape", error) ||
        !volume_infer(volume, &shape, &layer->inputs[0]->shape, layer, sizes.items, sizes.count,
                      error))
        return false;
    layer->window_reads = 50 * (double)shape_count(&shape) * (double)volume->positions;
    if (layer_kind(layer) == POOL_MAX)
        layer->outputs[1] = (Tensor){CLEAVE_INT64, shape};
    return set_output_shape(layer, &shape);
}

static void prepare_sources(Layer *layer) {
    const Volume *volume = layer->state;
    layer->thread_floats = MAX(volume->positions, (size_t)volume->axes[2].input);
}

static int32_t in_column_order(const Volume *volume, int32_t pixel) {
    const WindowAxis *a = volume->axes;
    int32_t line = pixel / a[2].input;
    return (pixel % a[2].input * a[1].input + line % a[1].input) * a[0].input + line / a[1].input;
}

typedef struct {
    Tensor input;
    const Volume *volume;
    const int32_t *sources;
    int kind;
    bool counts_padding;
    double power;
} Pooling;

/* `peak_at` gets the pixel that has the maximum. */
static double pool_window(const Pooling *pooling, size_t plane, int32_t *peak_at) {
    double total = pooling->kind == POOL_MAX ? -INFINITY : 0, count = 0;
    *peak_at = NONE;
    for (size_t p = 0; p < pooling->volume->positions; p++) {
        int32_t source = pooling->sources[p];
        count += source >= 0 || (source == IN_PADDING && pooling->counts_padding);
        if (source < 0)
            continue;
        double x =
            tensor_real(&pooling->input, plane * pooling->volume->input_pixels + (size_t)source);
        if (pooling->kind != POOL_MAX)
            total += pooling->kind == POOL_LP ? pow(fabs(x), pooling->power) : x;
        else if (x > total || *peak_at == NONE)
            total = x, *peak_at = source;
    }
    return pooling->kind == POOL_LP        ? pow(total, 1 / pooling->power)
           : pooling->kind == POOL_AVERAGE ? total / fmax(count, 1)
                                           : total;
}

static void pool_pixels(const Run *run, Range pixels, float *scratch) {
    const Node *node = run->layer->node;
    const Volume *volume = run->layer->state;
    Pooling pooling = {run_input(run, 0),
                       volume,
                       (int32_t *)scratch,
                       layer_kind(run->layer),
                       node_int(node, "count_include_pad", 0),
                       (double)node_int(node, "p", 2)};
    Tensor output = run_output(run, 0);
    int64_t *indices = pooling.kind == POOL_MAX ? run_output(run, 1).data : nullptr;
    bool by_columns = node_int(node, "storage_order", 0);
    for (size_t pixel = pixels.begin; pixel < pixels.end; pixel++) {
        volume_sources(volume, pixel, (int32_t *)scratch);
        for (size_t plane = 0; plane < shape_span(&output.shape, 0, 2); plane++) {
            size_t at = plane * volume->output_pixels + pixel;
            int32_t peak_at;
            tensor_set_real(&output, at, pool_window(&pooling, plane, &peak_at));
            if (indices)
                indices[at] = (int64_t)(plane * volume->input_pixels) +
                              (by_columns ? in_column_order(volume, peak_at) : peak_at);
        }
    }
}

/* How many of a window's positions along one axis its average counts. */
static int counted(const Volume *volume, int axis, int output, bool counts_padding) {
    int count = 0;
    for (int k = 0; k < volume->axes[axis].size; k++) {
        int32_t source = volume_source_along(volume, axis, output, k);
        count += source >= 0 || (source == IN_PADDING && counts_padding);
    }
    return count;
}

/* Folds the input rows that an output row covers into one. */
static void fold_rows(const Run *run, Arithmetic step, size_t row, float *line) {
    const Volume *volume = run->layer->state;
    const WindowAxis *a = volume->axes;
    size_t width = (size_t)a[2].input, slice = row / a[1].output;
    const float *plane = (const float *)run->inputs[0] + slice / a[0].output * volume->input_pixels;
    for (size_t x = 0; x < width; x++)
        line[x] = step == ARITHMETIC_MAX ? -INFINITY : 0;
    for (int kz = 0; kz < a[0].size; kz++)
        for (int ky = 0; ky < a[1].size; ky++) {
            int32_t z = volume_source_along(volume, 0, (int)(slice % a[0].output), kz);
            int32_t y = volume_source_along(volume, 1, (int)(row % a[1].output), ky);
            if (z >= 0 && y >= 0)
                run->layer->machine->kernels->arithmetic(
                    step, (Operand){line, 1},
                    (Operand){plane + ((size_t)z * a[1].input + y) * width, 1}, NO_CLAMP, line,
                    width);
        }
}

/* Maxima and averages of float32. */
static void pool_rows(const Run *run, Range rows, float *line) {
    const Volume volume = *(const Volume *)run->layer->state;
    const WindowAxis *a = volume.axes;
    bool is_max = layer_kind(run->layer) == POOL_MAX;
    bool counts_padding = node_int(run->layer->node, "count_include_pad", 0);
    for (size_t row = rows.begin; row < rows.end; row++) {
        fold_rows(run, is_max ? ARITHMETIC_MAX : ARITHMETIC_ADD, row, line);
        float *output = (float *)run->outputs[0] + row * a[2].output;
        int lines = counted(&volume, 0, (int)(row / a[1].output % a[0].output), counts_padding) *
                    counted(&volume, 1, (int)(row % a[1].output), counts_padding);
        for (int x = 0; x < a[2].output; x++) {
            float peak = -INFINITY, total = 0;
            for (int k = 0; k < a[2].size; k++) {
                int32_t source = volume_source_along(&volume, 2, x, k);
                if (source >= 0)
                    peak = MAX(peak, line[source]), total += line[source];
            }
            output[x] = is_max
                            ? peak
                            : total / (float)MAX(lines * counted(&volume, 2, x, counts_padding), 1);
        }
    }
}

static bool run_general_pool(const Run *run, Error *) {
    const Layer *layer = run->layer;
    const Volume *volume = layer->state;
    size_t width = (size_t)volume->axes[2].output;
    if (layer->outputs->type == CLEAVE_FLOAT32 && layer_kind(layer) != POOL_LP &&
        layer->node->outputs.count == 1)
        run_in_parallel(run, pool_rows, shape_count(&layer->outputs->shape) / width,
                        width * volume->positions);
    else
        run_in_parallel(run, pool_pixels, volume->output_pixels,
                        20 * volume->positions * shape_span(&run->layer->outputs->shape, 0, 2));
    return true;
}

static bool infer_max_unpool(Layer *layer, Error *error) {
    const Shape *input = &layer->inputs[0]->shape;
    Integers sizes, wanted;
    WindowAttributes given;
    if (!expect_indices(layer->inputs[1], error) ||
        !expect_shape(layer->inputs[1], input, "indices", error) ||
        !read_attribute_integers(&sizes, layer, "kernel_shape", error) ||
        !window_read_attributes(&given, layer, sizes.count, error) ||
        !expect_rank(layer->inputs[0], (int)sizes.count + 2, (int)sizes.count + 2, error) ||
        !read_integers(&wanted, layer, "output_shape", 2, error))
        return false;
    Shape shape = *input;
    for (size_t i = 0; i < sizes.count; i++) {
        double size = ((double)shape.dims[2 + i] - 1) * (double)given.strides.items[i] +
                      (double)sizes.items[i] - (double)given.pads.items[i] -
                      (double)given.pads.items[sizes.count + i];
        shape.dims[2 + i] = (int64_t)CLAMP(size, -1, 0x1p40);
    }
    return wanted.is_given ? set_output_dims(layer, wanted.items, wanted.count, error)
                           : set_output_shape(layer, &shape);
}

static bool run_max_unpool(const Run *run, Error *error) {
    Tensor indices = run_input(run, 1), output = run_output(run, 0);
    size_t size = type_size(output.type);
    memset(output.data, 0, tensor_bytes(&output));
    for (size_t i = 0, at; i < shape_count(&indices.shape); i++) {
        if (!read_index(&at, tensor_integer(&indices, i), (int64_t)shape_count(&output.shape),
                        error))
            return false;
        memcpy((char *)output.data + at * size, (const char *)run->inputs[0] + i * size, size);
    }
    return true;
}

static bool infer_col2im(Layer *layer, Error *error) {
    Volume *volume = layer->state;
    const int64_t *dims = layer->inputs[0]->shape.dims;
    Integers image, block;
    Shape shape, blocks;
    int64_t sizes[2 + COUNT_OF(image.items)] = {dims[0], 1};
    if (!expect_rank(layer->inputs[0], 3, 3, error) ||
        !read_integers(&image, layer, "image_shape", 1, error) ||
        !read_integers(&block, layer, "block_shape", 2, error))
        return false;
    memcpy(sizes + 2, image.items, sizeof image.items);
    if (!shape_make(&shape, sizes, 2 + image.count, error) ||
        !volume_infer(volume, &blocks, &shape, layer, block.items, block.count, error))
        return false;
    shape.dims[1] = dims[1] / (int64_t)volume->positions;
    layer->window_reads = 50 * (double)shape_count(&layer->inputs[0]->shape);
    return expect_shape(layer->inputs[0],
                        &(Shape){3,
                                 {dims[0], shape.dims[1] * (int64_t)volume->positions,
                                  (int64_t)volume->output_pixels}},
                        "input", error) &&
           set_output_shape(layer, &shape);
}

static bool run_col2im(const Run *run, Error *) {
    const Volume *volume = run->layer->state;
    Tensor input = run_input(run, 0), output = run_output(run, 0);
    int32_t *targets = (int32_t *)run->thread_scratch;
    memset(output.data, 0, tensor_bytes(&output));
    for (size_t block = 0; block < volume->output_pixels; block++) {
        volume_sources(volume, block, targets);
        for (size_t row = 0; row < shape_span(&input.shape, 0, 2); row++) {
            int32_t target = targets[row % volume->positions];
            size_t at = row / volume->positions * volume->input_pixels + (size_t)MAX(target, 0);
            if (target >= 0)
                tensor_set_real(&output, at,
                                tensor_real(&output, at) +
                                    tensor_real(&input, row * volume->output_pixels + block));
        }
    }
    return true;
}

#define POOL                                                                                       \
    .required_inputs = 1, .state_size = sizeof(Volume), .infer = infer_general_pool,               \
    .prepare = prepare_sources, .run = run_general_pool

const Operator op_general_pool = {POOL};
const Operator op_lp_pool = {POOL, KIND(POOL_LP)};
const Operator op_max_unpool = {.required_inputs = 2,
                                .optional_inputs = 1,
                                .shape_inputs = 1 << 2,
                                .infer = infer_max_unpool,
                                .run = run_max_unpool};
const Operator op_col2im = {.required_inputs = 3,
                            .state_size = sizeof(Volume),
                            .shape_inputs = 1 << 1 | 1 << 2,
                            .infer = infer_col2im,
                            .prepare = prepare_sources,
                            .run = run_col2im};
