/* Convolution on plain tensors, as a product of gathered patches: over three axes, and on quantised
 * bytes. Only the second has a variant. */
#include "ops/conv.h"
#include "ops/panels.h"
#include "ops/quantized_inputs.h"

enum { TILE_PIXELS = 24 };

typedef struct {
    Volume volume;
    size_t groups, channels, outputs, depth; /* the last three of one group */
} State;

static size_t weights_input(const Layer *layer) {
    return layer->variant ? ((const QuantizedInputs *)layer->variant)->weights : CONV_WEIGHTS;
}

static size_t bias_input(const Layer *layer) {
    return layer->variant ? ((const QuantizedInputs *)layer->variant)->bias : CONV_BIAS;
}

static bool infer_general_conv(Layer *layer, Error *error) {
    State *state = layer->state;
    const Tensor *weights = layer->inputs[weights_input(layer)];
    const int64_t *dims = weights->shape.dims;
    Shape shape;
    if (!expect_elements(weights, error) ||
        !volume_infer(&state->volume, &shape, &layer->inputs[CONV_X]->shape, layer, dims + 2,
                      (size_t)MAX(weights->shape.rank - 2, 0), error) ||
        !set_output_shape(layer, &shape) ||
        !conv_read_groups(&state->groups, layer, weights, layer_input(layer, bias_input(layer)),
                          error))
        return false;
    state->channels = (size_t)dims[1];
    state->outputs = (size_t)dims[0] / state->groups;
    state->depth = state->channels * state->volume.positions;
    layer->weight_count = shape_count(&weights->shape);
    layer->macs = (double)shape_count(&layer->outputs->shape) * (double)state->depth;
    layer->window_reads = 30 * layer->macs / (double)state->outputs;
    return layer->variant ? quantized_infer(layer, 1, (size_t)dims[0], error)
                          : expect_floats(layer, error);
}

static size_t group_floats(const Layer *layer) {
    const State *state = layer->state;
    return panels_floats(layer->machine->kernels, state->depth, state->outputs);
}

static void pack_weights(const Layer *layer, const void *const *inputs, void *packed) {
    const State *state = layer->state;
    Tensor weights = run_input(&(Run){layer, inputs}, weights_input(layer));
    Tensor zeros = layer->variant ? quantized_weight_zeros(layer, inputs) : (Tensor){};
    memset(packed, 0, layer->packing.bytes);
    for (size_t output = 0; output < state->groups * state->outputs; output++) {
        float *panels = (float *)packed + output / state->outputs * group_floats(layer);
        double zero = parameter_of(&zeros, output);
        for (size_t k = 0; k < state->depth; k++)
            panels[panels_index(layer->machine->kernels, state->depth, state->outputs, k,
                                output % state->outputs)] =
                (float)(tensor_real(&weights, output * state->depth + k) - zero);
    }
}

static void prepare_general_conv(Layer *layer) {
    const State *state = layer->state;
    layer->choice.kernel = "dense patches";
    layer->packing = (Packing){
        pack_weights, multiply_sizes(state->groups * sizeof(float), group_floats(layer)), 0};
    layer->thread_floats =
        TILE_PIXELS * (state->depth + 2 * state->outputs + state->volume.positions);
    if (layer->variant)
        layer->shared_floats =
            state->groups * state->outputs + shape_count(&layer->inputs[CONV_X]->shape);
}

static void gather_patches(const State *state, const float *planes, const int32_t *sources,
                           size_t pixels, float *patches) {
    size_t positions = state->volume.positions;
    for (size_t c = 0; c < state->channels; c++, planes += state->volume.input_pixels)
        for (size_t pixel = 0; pixel < pixels; pixel++) {
            float *to = patches + pixel * state->depth + c * positions;
            const int32_t *from = sources + pixel * positions;
            for (size_t p = 0; p < positions; p++)
                to[p] = from[p] < 0 ? 0 : planes[from[p]];
        }
}

/* `at` is where the first pixel of the group's first channel goes. */
static void multiply_patches(const Run *run, const PanelProduct *product, size_t group, size_t at) {
    const State *state = run->layer->state;
    const Kernels *kernels = run->layer->machine->kernels;
    size_t plane = state->volume.output_pixels, count = state->outputs;
    if (run->layer->variant) {
        uint32_t *sums = (uint32_t *)(product->output + TILE_PIXELS * count);
        panels_multiply_exactly(kernels, product, sums);
        for (size_t pixel = 0; pixel < product->rows; pixel++)
            quantized_store(run, sums + pixel * count, 0,
                            (Range){group * count, (group + 1) * count}, at + pixel, plane,
                            run->shared_scratch);
        return;
    }
    const float *bias = run_input(run, CONV_BIAS).data;
    panels_multiply(kernels, product);
    for (size_t c = 0; c < count; c++)
        for (size_t pixel = 0; pixel < product->rows; pixel++)
            ((float *)run->outputs[0])[at + c * plane + pixel] =
                product->output[pixel * count + c] + (bias ? bias[group * count + c] : 0);
}

static void convolve_tiles(const Run *run, Range tiles, float *scratch) {
    const State *state = run->layer->state;
    const Volume *volume = &state->volume;
    float *results = scratch + TILE_PIXELS * state->depth;
    int32_t *sources = (int32_t *)(results + state->outputs * 2 * TILE_PIXELS);
    size_t each = divide_up(volume->output_pixels, TILE_PIXELS);
    for (size_t tile = tiles.begin; tile < tiles.end; tile++) {
        size_t first = tile % each * TILE_PIXELS,
               pixels = MIN(volume->output_pixels - first, (size_t)TILE_PIXELS);
        for (size_t pixel = 0; pixel < pixels; pixel++)
            volume_sources(volume, first + pixel, sources + pixel * volume->positions);
        for (size_t group = 0; group < state->groups; group++) {
            size_t slab = tile / each * state->groups + group;
            gather_patches(state,
                           (const float *)run->job + slab * state->channels * volume->input_pixels,
                           sources, pixels, scratch);
            multiply_patches(
                run,
                &(PanelProduct){scratch, pixels, state->depth,
                                (const float *)run->packed + group * group_floats(run->layer),
                                state->depth, state->outputs, results, state->outputs},
                group, slab * state->outputs * volume->output_pixels + first);
        }
    }
}

static bool run_general_conv(const Run *run, Error *) {
    const State *state = run->layer->state;
    Tensor x = run_input(run, CONV_X);
    Run convolving = *run;
    convolving.job = x.data;
    if (run->layer->variant) {
        Tensor zero = run_input(run, ((const QuantizedInputs *)run->layer->variant)->x_zero);
        float *centred = run->shared_scratch + state->groups * state->outputs;
        quantized_factors(run, run->shared_scratch, state->groups * state->outputs);
        run->layer->machine->kernels->dequantize(
            x.data, (ByteScale){1, (int32_t)parameter_of(&zero, 0), x.type == CLEAVE_INT8}, centred,
            shape_count(&x.shape));
        convolving.job = centred;
    }
    run_in_parallel(&convolving, convolve_tiles,
                    (size_t)x.shape.dims[0] * divide_up(state->volume.output_pixels, TILE_PIXELS),
                    state->groups * state->depth * (state->outputs + TILE_PIXELS));
    return true;
}

#define CONVOLUTION                                                                                \
    .state_size = sizeof(State), .infer = infer_general_conv, .prepare = prepare_general_conv,     \
    .run = run_general_conv

const Operator op_general_conv = {CONVOLUTION, .packed_inputs = 1 << CONV_WEIGHTS};
const Operator op_conv_integer = {CONVOLUTION, INTEGER_FORM};
const Operator op_qlinear_conv = {CONVOLUTION, QLINEAR_FORM, .optional_inputs = 1};
