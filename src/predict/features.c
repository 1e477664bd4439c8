#include "predict/features.h"

#include <stdio.h>

#include "data/image.h"
#include "ops/sliding.h"
#include "ops/sparse_matrix.h"

const char *const FEATURE_NAMES[FEATURE_COUNT] = {
    "cycles",      "macs",           "input_bytes",     "output_bytes", "weight_bytes",
    "pixels",      "input_channels", "output_channels", "kernel",       "stride",
    "padding",     "groups",         "sparsity",        "planes",       "tile_fill",
    "activation",  "residual",       "sharing_threads", "threads",      "cache_level",
    "model_bytes", "cpu_share",      "cpu_load",        "memory_free"};

static size_t input_bytes(const Layer *layer) {
    size_t bytes = 0;
    for (size_t i = 0; i < layer->input_count; i++)
        if (layer->inputs[i] && !input_is_in(layer->op->packed_inputs, i))
            bytes += tensor_bytes(layer->inputs[i]);
    return bytes;
}

/* Cycles for each vector, beyond the clamp that kernels do as they store. */
static double activation_cycles(const Layer *layer) {
    ActivationKind kind = layer->epilogue.activation.kind;
    return kind <= ACTIVATION_CLAMP ? 0 : kind < ACTIVATION_SIGMOID ? 2 : 10;
}

static double image_cycles(const Layer *layer) {
    const Tensor *input = layer->inputs[0];
    double read = (double)tensor_bytes(input), made = (double)shape_count(&layer->outputs->shape);
    if (layer->op->shape_inputs)
        return image_is_jpeg((ImageFile){input->data, tensor_bytes(input)}) ? 28 * read + 2 * made
                                                                            : 12 * read + 9 * made;
    double taps = text_equal(node_string(layer->node, "filter", ""), "bicubic") ? 4 : 2;
    double resizing =
        (read + 3 * made) * (0.3 + 2 * taps / (double)layer->machine->kernels->lanes / 4);
    return (layer->outputs->type == CLEAVE_UINT8 ? resizing : 1.2 * made) /
           (double)layer->machine->threads;
}

static double cycles_on_one_core(const Layer *layer) {
    enum { CALL_CYCLES = 300 };
    double lanes = (double)layer->machine->kernels->lanes;
    double vectors = (double)shape_count(&layer->outputs->shape) / lanes;
    double cycles = 1.5 * ((double)input_bytes(layer) / sizeof(float) / lanes + vectors);
    if (layer->op->needs_layout || (layer->op->cost && layer->macs > 0)) {
        cycles = layer->op->cost(layer, layer->layout);
    } else if (layer->choice.is_sparse) {
        double kept = (double)(layer->weight_count - layer->zero_count);
        cycles = layer->macs / (double)layer->weight_count *
                 sparse_column_cost((Census){(size_t)kept}, 0);
    } else if (layer->macs > 0) {
        cycles =
            fmax(layer->macs / lanes / 2, (double)layer->packing.bytes / MEMORY_BYTES_PER_CYCLE);
    } else if (layer->op == &op_reorder) {
        cycles *= ((const RowRanges *)layer->state)->from == layer->layout ? 1 : 2;
        cycles = fmin(cycles, 6 * vectors);
    }
    return CALL_CYCLES + cycles + vectors * activation_cycles(layer);
}

static const char *type_of(const Layer *layer) {
    if (layer->choice.kernel)
        return layer->choice.kernel;
    if (!layer->node)
        return "copy";
    if (layer->op->role == ROLE_ACTIVATION)
        return "activation";
    return layer->op->averages_rows ? "mean" : layer->node->type;
}

static ImageSize size_of(const Tensor *tensor) {
    const Shape *shape = &tensor->shape;
    if ((tensor->type == CLEAVE_FLOAT32 || tensor->is_codes) && shape->rank >= 2)
        return image_size(shape);
    return (ImageSize){1, 1, shape_count(shape)};
}

static double bits(double amount) { return log2(1 + amount); }

Description describe_step(const Step *step, const Setting *setting) {
    const Layer *layer = step->layer;
    const Machine *machine = setting->machine;
    const Window *window =
        layer->op->needs_layout ? &((const Sliding *)layer->state)->window : nullptr;
    ImageSize in = size_of(layer->inputs[0]), out = size_of(layer->outputs);
    double read = (double)input_bytes(layer), made = (double)tensor_bytes(layer->outputs);
    double weights = (double)layer->packing.bytes,
           share = system_share(&setting->state, machine->threads);
    double cycles = layer->op->is_eager ? image_cycles(layer) : cycles_on_one_core(layer);
    size_t sharing = step->thread == NONE ? machine->threads : 1;
    double useful = layer->op->is_eager ? 1 : CLAMP(cycles / 10000, 1, (double)sharing);
    bool is_planes = layer->layout == LAYOUT_PLANES;
    size_t along = MAX(!is_planes                           ? out.channels
                       : window && !layer->choice.is_sparse ? (size_t)window->x.output
                                                            : out.pixels,
                       1);
    Description description = {
        .seconds = cycles / useful / setting->hertz / share,
        .features = {bits(cycles),
                     bits(layer->macs),
                     bits(read),
                     bits(made),
                     bits(weights),
                     bits((double)out.pixels),
                     bits((double)in.channels),
                     bits((double)out.channels),
                     window ? bits((double)window_positions(window)) : 0,
                     window ? window->x.stride : 0,
                     window ? window->x.pad : 0,
                     window ? bits((double)node_int(layer->node, "group", 1)) : 0,
                     (double)layer->zero_count / (double)MAX(layer->weight_count, 1),
                     is_planes,
                     (double)along / (double)round_up(along, machine->kernels->lanes),
                     activation_cycles(layer),
                     layer->epilogue.has_residual,
                     (double)sharing,
                     (double)machine->threads,
                     bits((read + made + weights) / (double)(sharing * machine->l2_bytes)),
                     bits((double)setting->weight_bytes / 0x1p20),
                     share,
                     setting->state.load / setting->state.cores,
                     fmin(setting->state.memory_free / 0x1p30, 1)}};
    snprintf(description.type, sizeof description.type, "%s", type_of(layer));
    return description;
}

/* A layer's first strip speaks for it. */
size_t program_weight_bytes(const Program *program, size_t *of_node) {
    const Schedule *schedule = &program->schedule;
    size_t total = 0;
    for (const Step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++)
        if (step->layer->packing.pack && of_node[step->node] == 0)
            total += of_node[step->node] = step->layer->packing.bytes;
    return total;
}
