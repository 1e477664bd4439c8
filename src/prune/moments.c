#include "prune/moments.h"

#include "base/random.h"
#include "graph/number.h"
#include "ops/sliding.h"

/* The stride keeps a chunk's rows out of each other's cache sets. */
enum { CHUNK = 768, CHUNK_STRIDE = CHUNK + 16 };

/* Neighbouring pixels tell much the same, so a large image gives only so many. */
enum { MOST_SAMPLES_PER_REQUEST = 1024 };

/* Of the mean square. Taking the means from float sums leaves noise where inputs hardly vary. */
constexpr double ROUNDING_SHARE = 1e-4;

bool moments_start(LayerMoments *moments, const Algebra *algebra, const Graph *graph,
                   const Prunable *layer, bool has_targets, Error *error) {
    size_t depth = matrix_depth(layer->shape);
    size_t height = depth + (has_targets ? layer->shape.rows / layer->groups : 0);
    size_t rows = layer->groups * height;
    *moments = (LayerMoments){algebra, graph, layer, has_targets, depth, height};
    Pool *pool = &moments->pool;
    return (moments->chunk = pool_aligned(pool, rows, CHUNK_STRIDE * sizeof(float), error)) &&
           (moments->products = POOL_NEW(pool, float, multiply_sizes(rows, depth), error)) &&
           (moments->sums = POOL_NEW(pool, double, rows, error)) &&
           (moments->sources = POOL_NEW(pool, int32_t, CHUNK * layer->shape.positions, error)) &&
           (moments->picks = POOL_NEW(pool, size_t, 2 * (size_t)CHUNK, error));
}

void moments_free(LayerMoments *moments) {
    for (size_t i = 0; i < COUNT_OF(moments->widened); i++)
        buffer_free(&moments->widened[i]);
    pool_free(&moments->pool);
}

static void flush(LayerMoments *moments) {
    size_t depth = moments->depth, height = moments->height, count = moments->waiting;
    for (size_t row = 0; count > 0 && row < moments->layer->groups * height; row++) {
        const float *first = moments->chunk + row * CHUNK_STRIDE;
        moments->sums[row] += moments->algebra->kernels->sum(first, count);
        if (row % height == 0)
            algebra_multiply(moments->algebra, (Multiplication){first,
                                                                CHUNK_STRIDE,
                                                                {first, 1, CHUNK_STRIDE},
                                                                height,
                                                                count,
                                                                depth,
                                                                moments->products + row * depth,
                                                                depth,
                                                                .adds = true,
                                                                .is_lower = true});
    }
    moments->samples += count;
    moments->waiting = 0;
}

/* Where a request's samples lie. A product is taken for a convolution of images of one pixel. */
typedef struct {
    const LayerMoments *moments;
    const float *input, *target;
    Volume volume;
    size_t count; /* of the samples that are being gathered */
} Gathering;

/* One row of the chunk. `picks` has each sample's place in the input, and then in the target. */
static void gather_row(const void *job, size_t task, size_t) {
    const Gathering *gathering = job;
    const LayerMoments *moments = gathering->moments;
    const WeightMatrix *shape = &moments->layer->shape;
    size_t group = task / moments->height, row = task % moments->height;
    float *to = moments->chunk + task * CHUNK_STRIDE + moments->waiting;
    if (row >= moments->depth) {
        size_t channel = group * (moments->height - moments->depth) + row - moments->depth;
        const float *from = gathering->target + channel * gathering->volume.output_pixels;
        for (size_t i = 0; i < gathering->count; i++)
            to[i] = from[moments->picks[CHUNK + i]];
        return;
    }
    size_t channel = group * shape->channels + row / shape->positions;
    const float *from = gathering->input + channel * gathering->volume.input_pixels;
    const int32_t *source = moments->sources + row % shape->positions;
    for (size_t i = 0; i < gathering->count; i++, source += shape->positions)
        to[i] = *source < 0 ? 0 : from[moments->picks[i] + (size_t)*source];
}

static const float *as_floats(const Tensor *tensor, Buffer *copy, Error *error) {
    if (tensor->type == CLEAVE_FLOAT32)
        return tensor->data;
    Tensor wide = {CLEAVE_FLOAT32, tensor->shape};
    if (!buffer_resize(copy, tensor_bytes(&wide), error))
        return nullptr;
    wide.data = copy->data;
    tensor_convert(&wide, tensor);
    return wide.data;
}

static bool find_volume(Volume *volume, const LayerMoments *moments, const Shape *input,
                        Error *error) {
    const Shape *weights = &moments->graph->values[moments->layer->weight].tensor.shape;
    const WindowAxis unit = {1, 1, 1, 1, 1, 0};
    *volume = (Volume){{unit, unit, unit}, .positions = 1, .input_pixels = 1, .output_pixels = 1};
    Layer layer = {.node = &moments->graph->nodes[moments->layer->node]};
    Shape output;
    return !text_equal(layer.node->type, "Conv") ||
           volume_infer(volume, &output, input, &layer, weights->dims + 2,
                        (size_t)weights->rank - 2, error);
}

bool moments_add(LayerMoments *moments, const Tensor *input, const Tensor *target, Error *error) {
    const Prunable *layer = moments->layer;
    Gathering gathering = {moments};
    const Volume *volume = &gathering.volume;
    if (shape_count(&input->shape) == 0)
        return true;
    if (!find_volume(&gathering.volume, moments, &input->shape, error) ||
        !(gathering.input = as_floats(input, &moments->widened[0], error)) ||
        (target && !(gathering.target = as_floats(target, &moments->widened[1], error))))
        return false;
    size_t image_floats = layer->groups * layer->shape.channels * volume->input_pixels;
    size_t total = shape_count(&input->shape) / image_floats * volume->output_pixels;
    size_t wanted = MIN(total, MOST_SAMPLES_PER_REQUEST);
    Random random = {moments->samples + moments->waiting};
    for (size_t done = 0; done < wanted; done += gathering.count) {
        gathering.count = MIN(wanted - done, CHUNK - moments->waiting);
        for (size_t i = 0; i < gathering.count; i++) {
            Range stretch = even_share(total, wanted, done + i);
            size_t sample = stretch.begin + random_below(&random, range_size(stretch));
            size_t image = sample / volume->output_pixels, pixel = sample % volume->output_pixels;
            moments->picks[i] = image * image_floats;
            moments->picks[CHUNK + i] = image * layer->shape.rows * volume->output_pixels + pixel;
            volume_sources(volume, pixel, moments->sources + i * volume->positions);
        }
        workers_run(moments->algebra->workers, gather_row, &gathering,
                    layer->groups * moments->height);
        if ((moments->waiting += gathering.count) == CHUNK)
            flush(moments);
    }
    return true;
}

Covariance moments_finish(LayerMoments *moments, size_t group, const float *bias) {
    flush(moments);
    size_t depth = moments->depth, height = moments->height;
    float *products = moments->products + group * height * depth;
    const double *sums = moments->sums + group * height;
    double share = 1 / (double)MAX(moments->samples, 1), squares = 0;
    for (size_t k = 0; k < depth; k++)
        squares += share * products[k * depth + k];
    for (size_t row = 0; row < height; row++) {
        double centre = moments->layer->owns_bias ? share * sums[row]
                        : bias && row >= depth    ? bias[row - depth]
                                                  : 0;
        for (size_t k = 0; k < MIN(depth, row + 1); k++)
            products[row * depth + k] =
                (float)(share * (products[row * depth + k] - centre * sums[k]));
    }
    algebra_mirror(products, depth);
    return (Covariance){products, moments->has_targets ? products + depth * depth : nullptr,
                        moments->samples, ROUNDING_SHARE * squares / (double)depth};
}
