/* RoiAlign. */
#include "ops/resize.h"
#include "ops/running.h"

enum { X, REGIONS, IMAGES };

typedef struct {
    int takes_maximum;
    bool shifts; /* by half a pixel */
    float scale;
    int64_t samples; /* along each axis of a bin; 0 for one in each pixel */
} State;

static bool infer_roi_align(Layer *layer, Error *error) {
    static const char *const MODES[] = {"avg", "max", nullptr};
    const Node *node = layer->node;
    State *state = layer->state;
    const int64_t *x = layer->inputs[X]->shape.dims;
    int64_t count = (int64_t)shape_count(&layer->inputs[IMAGES]->shape);
    int64_t dims[] = {count, x[1], node_int(node, "output_height", 1),
                      node_int(node, "output_width", 1)};
    state->shifts =
        layer->opset >= 16 &&
        !text_equal(node_string(node, "coordinate_transformation_mode", ""), "output_half_pixel");
    state->scale = node_float(node, "spatial_scale", 1);
    state->samples = CLAMP(node_int(node, "sampling_ratio", 0), 0, INT16_MAX);
    if (!read_choice(&state->takes_maximum, layer, "mode", MODES, error) ||
        !expect_rank(layer->inputs[X], 4, 4, error) || !expect_elements(layer->inputs[X], error) ||
        !expect_type_of(layer, X, 1 << REGIONS, error) ||
        !expect_indices(layer->inputs[IMAGES], error) ||
        !expect_shape(layer->inputs[REGIONS], &(Shape){2, {count, 4}}, "regions", error) ||
        !set_output_dims(layer, dims, 4, error))
        return false;
    /* Only the samples that fall on the image take time, and those are half a pixel apart or more.
     */
    double along_y =
        state->samples ? (double)(state->samples * dims[2]) : (double)(2 * x[2] + 3 * dims[2]);
    double along_x =
        state->samples ? (double)(state->samples * dims[3]) : (double)(2 * x[3] + 3 * dims[3]);
    layer->window_reads = along_y * along_x * (double)count * (double)x[1];
    return true;
}

/* One bin's samples along one axis: number i lies at `first + i * step`. */
typedef struct {
    float first, step, count, size;
    int64_t begin, end; /* of those that may fall on the image */
} Samples;

static Samples place_samples(const State *state, float from, float to, int64_t bins, int64_t bin,
                             int64_t size) {
    float start = from * state->scale - (state->shifts ? 0.5F : 0),
          length = (to - from) * state->scale;
    float width = (state->shifts ? length : fmaxf(length, 1)) / (float)bins;
    float count = state->samples ? (float)state->samples : fminf(fmaxf(ceilf(width), 0), 0x1p30F);
    Samples s = {start + (float)bin * width + width / count / 2,
                 width / count,
                 count,
                 (float)size,
                 0,
                 (int64_t)count};
    if (!state->samples && count > 1) {
        s.begin = (int64_t)fminf(fmaxf((-1 - s.first) / s.step, 0), count);
        s.end = MIN(s.end, s.begin + 2 * size + 6);
    }
    return s;
}

/* False if the sample is off the image. */
static bool find_neighbours(Tap taps[2], const Samples *samples, int64_t index) {
    float at = samples->first + (float)index * samples->step, last = samples->size - 1;
    if (!(at >= -1 && at <= samples->size))
        return false;
    at = CLAMP(at, 0, last);
    uint32_t low = (uint32_t)at;
    taps[0] = (Tap){low, 1 - (at - (float)low)};
    taps[1] = (Tap){low + ((float)low < last), at - (float)low};
    return true;
}

static void prepare_roi_align(Layer *layer) {
    ImageSize size = image_size(&layer->outputs->shape);
    layer->shared_floats = shape_count(&layer->inputs[X]->shape);
    layer->thread_floats = (size.pixels + 1) * size.channels;
}

/* `image` is of pixels. The floats after the bin's are scratch. */
static void pool_bin(const Run *run, const float *image, const Samples *down, const Samples *across,
                     float *bin) {
    const Kernels *kernels = run->layer->machine->kernels;
    bool takes_maximum = ((const State *)run->layer->state)->takes_maximum;
    const int64_t *dims = run->layer->inputs[X]->shape.dims;
    size_t channels = (size_t)dims[1], seen = 0, at_once = takes_maximum ? 1 : 4;
    float samples = down->count * across->count, *term = bin + channels;
    Tap y[2], x[2], taps[4];
    for (int64_t row = down->begin; row < down->end; row++)
        for (int64_t column = across->begin; find_neighbours(y, down, row) && column < across->end;
             column++) {
            if (!find_neighbours(x, across, column))
                continue;
            for (size_t k = 0; k < 4; k++)
                taps[k] = (Tap){(uint32_t)((y[k / 2].offset * dims[3] + x[k % 2].offset) * dims[1]),
                                y[k / 2].weight * x[k % 2].weight / (takes_maximum ? 1 : samples)};
            for (size_t k = 0; k < 4; k += at_once) {
                kernels->blend(image, taps + k, at_once, seen + k ? term : bin, channels);
                if (seen + k)
                    kernels->arithmetic(takes_maximum ? ARITHMETIC_MAX : ARITHMETIC_ADD,
                                        (Operand){bin, 1}, (Operand){term, 1}, NO_CLAMP, bin,
                                        channels);
            }
            seen++;
        }
    /* A sample off the image counts as zero. */
    if (seen == 0)
        memset(bin, 0, channels * sizeof *bin);
    else if (takes_maximum && (float)seen < samples)
        kernels->activate((Activation){ACTIVATION_CLAMP, 0, INFINITY}, bin, bin, channels);
}

static void pool_regions(const Run *run, Range regions, float *scratch) {
    ImageSize size = image_size(&run->layer->outputs->shape);
    const Shape *input = &run->layer->inputs[X]->shape, *output = &run->layer->outputs->shape;
    Tensor images = run_input(run, IMAGES);
    for (size_t region = regions.begin; region < regions.end; region++) {
        const float *box = (const float *)run->inputs[REGIONS] + 4 * region;
        const float *image =
            run->shared_scratch + (size_t)tensor_integer(&images, region) * shape_span(input, 1, 4);
        float *bin = scratch;
        for (int64_t y = 0; y < output->dims[2]; y++)
            for (int64_t x = 0; x < output->dims[3]; x++, bin += size.channels) {
                Samples down = place_samples(run->layer->state, box[1], box[3], output->dims[2], y,
                                             input->dims[2]);
                Samples across = place_samples(run->layer->state, box[0], box[2], output->dims[3],
                                               x, input->dims[3]);
                pool_bin(run, image, &down, &across, bin);
            }
        run->layer->machine->kernels->transpose(
            scratch, size.channels, size.pixels, size.channels,
            (float *)run->outputs[0] + region * size.channels * size.pixels, size.pixels);
    }
}

static bool run_roi_align(const Run *run, Error *error) {
    Tensor images = run_input(run, IMAGES);
    size_t count = shape_count(&images.shape);
    for (size_t i = 0; i < count; i++)
        if ((uint64_t)tensor_integer(&images, i) >= (uint64_t)run->layer->inputs[X]->shape.dims[0])
            return INVALID(error, "a region names an image outside the batch");
    turn_input_to_pixels(run);
    run_in_parallel(run, pool_regions, count, 2 * shape_span(&run->layer->outputs->shape, 1, 4));
    return true;
}

const Operator op_roi_align = {.required_inputs = 3,
                               .state_size = sizeof(State),
                               .infer = infer_roi_align,
                               .prepare = prepare_roi_align,
                               .run = run_roi_align};
