/* What Resize and Upsample mean in each opset: their shapes, and where each output comes from. */
#include "ops/resize.h"

enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_CROP_AND_RESIZE,
    TF_HALF_PIXEL_FOR_NN
};
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, CEIL_IF_SHRINKING };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

static bool is_old(const Layer *layer) {
    return layer_kind(layer) == IS_UPSAMPLE || layer->opset < 11;
}

static bool read_method(Resize *resize, const Layer *layer, Error *error) {
    static const char *const MODES[] = {"nearest", "linear", "cubic", "bilinear", nullptr};
    static const char *const COORDINATES[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",   "align_corners",
        "asymmetric", "tf_crop_and_resize",   "tf_half_pixel_for_nn", nullptr};
    static const char *const ROUNDINGS[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", nullptr};
    if (!read_choice(&resize->mode, layer, "mode", MODES, error) ||
        !read_choice(&resize->coordinates, layer, "coordinate_transformation_mode", COORDINATES,
                     error) ||
        !read_choice(&resize->rounding, layer, "nearest_mode", ROUNDINGS, error))
        return false;
    resize->mode = resize->mode > RESIZE_CUBIC ? RESIZE_LINEAR : resize->mode;
    if (is_old(layer))
        resize->coordinates = ASYMMETRIC, resize->rounding = CEIL_IF_SHRINKING;
    resize->antialiases = node_int(layer->node, "antialias", 0);
    resize->excludes_outside = node_int(layer->node, "exclude_outside", 0);
    resize->cubic_coefficient = node_float(layer->node, "cubic_coeff_a", -0.75F);
    ElementType type = layer->inputs[0]->type;
    return resize->mode == RESIZE_NEAREST || type == CLEAVE_FLOAT32 ||
           UNSUPPORTED(error, "does not run on %s, except as nearest", type_name(type));
}

/* Exporters leave an input out by giving it no elements. */
static const Tensor *filled_input(const Layer *layer, size_t index) {
    const Tensor *input = layer_input(layer, index);
    return input && shape_count(&input->shape) > 0 ? input : nullptr;
}

static bool apply_scales(Resize *resize, const Integers *axes, const Tensor *scales, Error *error) {
    if (!expect_count(scales, axes->count, "scales", error))
        return false;
    for (size_t i = 0; i < axes->count; i++) {
        ResizeAxis *axis = &resize->axes[axes->items[i]];
        axis->scaled = tensor_real(scales, i);
        if (!(axis->scaled > 0))
            return INVALID(error, "its scales must be above zero");
        axis->output = (int64_t)fminf((float)axis->input * (float)axis->scaled, 0x1p40F);
    }
    return true;
}

static bool apply_sizes(Resize *resize, const Integers *axes, const Layer *layer, Error *error) {
    static const char *const POLICIES[] = {"stretch", "not_larger", "not_smaller", nullptr};
    Integers sizes;
    int policy;
    if (!read_choice(&policy, layer, "keep_aspect_ratio_policy", POLICIES, error) ||
        !read_integers(&sizes, layer, "sizes", 3, error) ||
        !expect_count(layer->inputs[3], axes->count, "sizes", error))
        return false;
    double common = policy == NOT_LARGER ? INFINITY : 0;
    for (size_t i = 0; i < axes->count; i++) {
        ResizeAxis *axis = &resize->axes[axes->items[i]];
        axis->output = sizes.items[i];
        axis->scaled = (double)axis->output, axis->unit = (double)axis->input;
        common = (policy == NOT_LARGER ? fmin : fmax)(common, axis->scaled / axis->unit);
    }
    for (size_t i = 0; policy != STRETCH && i < axes->count; i++) {
        ResizeAxis *axis = &resize->axes[axes->items[i]];
        axis->output = (int64_t)fmin(fmax(common * (double)axis->input + 0.5, -1), 0x1p40);
        axis->scaled = common, axis->unit = 1;
    }
    return true;
}

static bool read_region(Resize *resize, const Integers *axes, const Layer *layer, Error *error) {
    const Tensor *region =
        resize->coordinates == TF_CROP_AND_RESIZE ? filled_input(layer, 1) : nullptr;
    if (!expect_count(region, 2 * axes->count, "roi", error))
        return false;
    for (size_t i = 0; region && i < axes->count; i++) {
        resize->axes[axes->items[i]].begin = tensor_real(region, i);
        resize->axes[axes->items[i]].end = tensor_real(region, axes->count + i);
    }
    return true;
}

bool infer_resize_shape(Layer *layer, Error *error) {
    Resize *resize = layer->state;
    Shape shape = layer->inputs[0]->shape;
    Integers axes;
    unsigned named;
    if (!read_method(resize, layer, error) ||
        !read_attribute_integers(&axes, layer, "axes", error) ||
        !read_axes(&axes, shape.rank, &named, error))
        return false;
    for (int i = 0; i < shape.rank; i++) {
        resize->axes[i] = (ResizeAxis){shape.dims[i], shape.dims[i], 1, 1, 0, 1};
        if (!axes.is_given)
            axes.items[axes.count++] = i;
    }
    const Attribute *listed = node_attribute(layer->node, "scales", ATTRIBUTE_FLOATS);
    const Tensor *scales =
        listed ? &(Tensor){CLEAVE_FLOAT32, {1, {(int64_t)listed->count}}, (void *)listed->floats}
               : filled_input(layer, is_old(layer) ? 1 : 2);
    bool has_sizes = filled_input(layer, 3) != nullptr;
    if (!scales && !has_sizes)
        return INVALID(error, "has neither scales nor sizes");
    if (!(has_sizes ? apply_sizes(resize, &axes, layer, error)
                    : apply_scales(resize, &axes, scales, error)) ||
        !read_region(resize, &axes, layer, error))
        return false;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = resize->axes[i].output;
    return shape_check(&shape, error) &&
           (shape_count(&shape) == 0 || expect_elements(layer->inputs[0], error)) &&
           set_output_shape(layer, &shape);
}

bool resize_changes(const ResizeAxis *axis) {
    return axis->scaled != axis->unit || axis->begin != 0 || axis->end != 1;
}

static double source_position(const Resize *resize, const ResizeAxis *axis, int64_t output) {
    double x = (double)output, input = (double)axis->input, last = (double)(axis->output - 1);
    double centre = (x + 0.5) * axis->unit / axis->scaled;
    switch (resize->coordinates) {
    case HALF_PIXEL_SYMMETRIC:
        return (input - (last + 1) * axis->unit / axis->scaled) / 2 + centre - 0.5;
    case PYTORCH_HALF_PIXEL: return last > 0 ? centre - 0.5 : 0;
    case ALIGN_CORNERS: return last > 0 ? x * (input - 1) / last : 0;
    case ASYMMETRIC: return x * axis->unit / axis->scaled;
    case TF_CROP_AND_RESIZE:
        return axis->begin * (input - 1) +
               (axis->end - axis->begin) * (input - 1) * (last > 0 ? x : 0.5) / fmax(last, 1);
    case TF_HALF_PIXEL_FOR_NN: return centre;
    default: return centre - 0.5;
    }
}

static double nearest_position(const Resize *resize, const ResizeAxis *axis, double position) {
    switch (resize->rounding) {
    case PREFER_FLOOR: return ceil(position - 0.5);
    case PREFER_CEIL: return floor(position + 0.5);
    case FLOOR: return floor(position);
    case CEIL: return ceil(position);
    default: return axis->scaled < axis->unit ? ceil(position) : floor(position);
    }
}

/* How much wider antialiasing makes the filter. */
static double blur_of(const Resize *resize, const ResizeAxis *axis) {
    return resize->antialiases ? fmin(fmax(axis->unit / axis->scaled, 1), 0x1p30) : 1;
}

size_t resize_tap_count(const Resize *resize, const ResizeAxis *axis) {
    return resize->mode == RESIZE_NEAREST ? 1
                                          : 2 * (size_t)ceil(resize->mode * blur_of(resize, axis));
}

double cubic_weight(double distance, double a) {
    double x = fabs(distance);
    return x <= 1  ? ((a + 2) * x - (a + 3)) * x * x + 1
           : x < 2 ? a * (((x - 5) * x + 8) * x - 4)
                   : 0;
}

bool resize_find_taps(const Resize *resize, const ResizeAxis *axis, int64_t output, Tap *taps) {
    double position = source_position(resize, axis, output), last = (double)(axis->input - 1);
    if (resize->coordinates == TF_CROP_AND_RESIZE && !(position >= 0 && position <= last))
        return false;
    size_t count = resize_tap_count(resize, axis), before = count / 2;
    double blur = blur_of(resize, axis), total = 0;
    double first = count == 1 ? nearest_position(resize, axis, position)
                              : floor(position) + 1 - (double)before;
    for (size_t k = 0; k < count; k++) {
        double at = first + (double)k, distance = (at - position) / blur;
        double weight = count == 1 ? 1
                        : resize->mode == RESIZE_LINEAR
                            ? fmax(1 - fabs(distance), 0)
                            : cubic_weight(distance, resize->cubic_coefficient);
        weight = count > 1 && resize->excludes_outside && (at < 0 || at > last) ? 0 : weight;
        taps[k] = (Tap){(uint32_t)fmin(fmax(at, 0), last), (float)weight};
        total += weight;
    }
    for (size_t k = 0; k < count; k++)
        taps[k].weight = (float)(taps[k].weight / total);
    return true;
}
