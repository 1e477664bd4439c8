/* Cleave's own layers that turn an image file into a tensor. data/recipe.c adds them to a graph. */
#include "data/resample.h"
#include "ops/arguments.h"
#include "ops/running.h"

static ImageFile file_of(const Tensor *tensor, const void *data) {
    return (ImageFile){data, tensor_bytes(tensor)};
}

static Image image_of(const Tensor *tensor, const void *data) {
    const int64_t *dims = tensor->shape.dims;
    return (Image){(size_t)dims[0], (size_t)dims[1], (size_t)dims[2], (uint8_t *)data};
}

static bool expect_pixels(const Tensor *tensor, Error *error) {
    const Shape *shape = &tensor->shape;
    return (tensor->type == CLEAVE_UINT8 && shape->rank == 3 && shape_count(shape) > 0 &&
            (shape->dims[2] == 1 || shape->dims[2] == 3)) ||
           INVALID(error, "takes uint8 pixels, not %s %s", type_name(tensor->type),
                   shape_text(shape).text);
}

static bool infer_decode(Layer *layer, Error *error) {
    Image image;
    if (!image_measure(&image, file_of(layer->inputs[0], layer->inputs[0]->data), error))
        return false;
    int64_t channels = node_int(layer->node, "channels", 3) == 1 ? 1 : 3;
    layer->outputs[0] =
        (Tensor){CLEAVE_UINT8, {3, {(int64_t)image.height, (int64_t)image.width, channels}}};
    return true;
}

static bool run_decode(const Run *run, Error *error) {
    Image image = image_of(run->layer->outputs, run->outputs[0]);
    return image_decode(&image, file_of(run->layer->inputs[0], run->inputs[0]), error);
}

typedef struct {
    Framing axes[2];
    Filter filter;
} Resizing;

static bool infer_resize(Layer *layer, Error *error) {
    Resizing *resizing = layer->state;
    Shape shape = layer->inputs[0]->shape;
    Integers size;
    int letterbox;
    if (!expect_pixels(layer->inputs[0], error) ||
        !read_attribute_integers(&size, layer, "size", error) ||
        !read_choice(&letterbox, layer, "letterbox", LETTERBOX_NAMES, error) ||
        !filter_parse(&resizing->filter, node_string(layer->node, "filter", ""), error))
        return false;
    FramingRule rule = {node_int(layer->node, "shorter_side", 0),
                        {size.items[0], size.items[1]},
                        node_int(layer->node, "stretch", 0),
                        (Letterbox)letterbox};
    if (!framing_plan(resizing->axes, &rule, shape.dims, error))
        return false;
    layer->working_bytes = multiply_sizes(
        (size_t)shape.dims[0], multiply_sizes(resizing->axes[1].size, (size_t)shape.dims[2]));
    for (int axis = 0; axis < 2; axis++)
        shape.dims[axis] = (int64_t)resizing->axes[axis].size;
    return set_output_shape(layer, &shape);
}

/* The picture lies at the start of the whole, so its rows move to their places from the last. */
static void add_margins(const Image *whole, const Framing *y, const Framing *x) {
    enum { GRAY = 114 }; /* as the YOLO family is trained */
    size_t channels = whole->channels, length = x->kept * channels,
           end = whole->height * whole->width * channels;
    for (size_t row = y->kept; row-- > 0;) {
        size_t at = ((y->margin + row) * whole->width + x->margin) * channels;
        memmove(whole->pixels + at, whole->pixels + row * length, length);
        memset(whole->pixels + at + length, GRAY, end - at - length);
        end = at;
    }
    memset(whole->pixels, GRAY, end);
}

static bool run_resize(const Run *run, Error *error) {
    const Resizing *resizing = run->layer->state;
    const Framing *y = &resizing->axes[0], *x = &resizing->axes[1];
    Image source = image_of(run->layer->inputs[0], run->inputs[0]);
    Image whole = image_of(run->layer->outputs, run->outputs[0]);
    Image picture = {y->kept, x->kept, whole.channels, whole.pixels};
    if (!resample(&picture, &source, *y, *x, resizing->filter, run->layer->machine->kernels,
                  run->workers, error))
        return false;
    if (y->kept < y->size || x->kept < x->size)
        add_margins(&whole, y, x);
    return true;
}

/* What each byte of each colour becomes, in the output's type. */
typedef struct {
    double of[3][256];
} Levels;

static bool infer_normalize(Layer *layer, Error *error) {
    const Attribute *mean = node_attribute(layer->node, "mean", ATTRIBUTE_FLOATS);
    const Attribute *std = node_attribute(layer->node, "std", ATTRIBUTE_FLOATS);
    ElementType type;
    if (!mean || !std || mean->count != 3 || std->count != 3)
        return INVALID(error, "needs three numbers each for 'mean' and 'std'");
    if (!expect_pixels(layer->inputs[0], error) ||
        !read_type(&type, layer, "to", CLEAVE_FLOAT32, error))
        return false;
    for (int c = 0; c < 3; c++) {
        Number levels[256];
        for (int byte = 0; byte < 256; byte++)
            levels[byte].real = type_is_real(type)
                                    ? ((float)byte / 255 - mean->floats[c]) / std->floats[c]
                                    : (float)byte;
        numbers_store((Strand){&(Tensor){type, .data = ((Levels *)layer->state)->of[c]}, 0, 1},
                      levels, true, COUNT_OF(levels));
    }
    const int64_t *dims = layer->inputs[0]->shape.dims;
    layer->outputs[0] = node_int(layer->node, "channels_last", 0)
                            ? (Tensor){type, {4, {1, dims[0], dims[1], dims[2]}}}
                            : (Tensor){type, {4, {1, dims[2], dims[0], dims[1]}}};
    return true;
}

static inline void look_up(const Run *run, Range pixels, const size_t size) {
    Image image = image_of(run->layer->inputs[0], run->inputs[0]);
    bool reverses = node_int(run->layer->node, "bgr", 0),
         is_last = node_int(run->layer->node, "channels_last", 0);
    size_t plane = is_last ? 1 : image.height * image.width, step = is_last ? image.channels : 1;
    for (size_t c = 0; c < image.channels; c++) {
        const char *levels = (const char *)((const Levels *)run->layer->state)->of[c];
        char *to = (char *)run->outputs[0] + (reverses ? image.channels - 1 - c : c) * plane * size;
        for (size_t i = pixels.begin; i < pixels.end; i++)
            memcpy(to + i * step * size, levels + image.pixels[i * image.channels + c] * size,
                   size);
    }
}

static void normalize_pixels(const Run *run, Range pixels, float *) {
    size_t size = type_size(run->layer->outputs->type);
    if (size == sizeof(float))
        look_up(run, pixels, sizeof(float));
    else if (size == sizeof(uint16_t))
        look_up(run, pixels, sizeof(uint16_t));
    else if (size == 1)
        look_up(run, pixels, 1);
    else
        look_up(run, pixels, size);
}

static bool run_normalize(const Run *run, Error *) {
    run_in_parallel(run, normalize_pixels, shape_span(&run->layer->inputs[0]->shape, 0, 2), 3);
    return true;
}

#define IMAGE_LAYER .required_inputs = 1, .is_eager = true

const Operator op_decode_image = {IMAGE_LAYER, .shape_inputs = 1, .infer = infer_decode,
                                  .run = run_decode};
const Operator op_resize_image = {IMAGE_LAYER, .state_size = sizeof(Resizing),
                                  .infer = infer_resize, .run = run_resize};
const Operator op_normalize_image = {IMAGE_LAYER, .state_size = sizeof(Levels),
                                     .infer = infer_normalize, .run = run_normalize};
