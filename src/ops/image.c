/* Cleave's own layers that turn an image file into a tensor. data/recipe.c adds them to a graph. */
#include <inttypes.h>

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

/* The long side is rounded down and the crop's offset to even, as in torchvision. */
static bool infer_resize(Layer *layer, Error *error) {
    Resizing *resizing = layer->state;
    const Shape *input = &layer->inputs[0]->shape;
    Integers size;
    if (!expect_pixels(layer->inputs[0], error) ||
        !read_attribute_integers(&size, layer, "size", error) ||
        !filter_parse(&resizing->filter, node_string(layer->node, "filter", ""), error))
        return false;
    int64_t shorter = CLAMP(node_int(layer->node, "shorter_side", 0), 0, INT32_MAX);
    Shape shape = *input;
    for (int axis = 0; axis < 2; axis++) {
        int64_t scaled = input->dims[axis], wanted = MAX(size.items[axis], 0);
        if (wanted && node_int(layer->node, "stretch", 0))
            scaled = wanted;
        else if (shorter)
            scaled = scaled * shorter / MIN(input->dims[0], input->dims[1]);
        shape.dims[axis] = wanted ? wanted : scaled;
        if (shape.dims[axis] > scaled)
            return INVALID(error,
                           "the image has %" PRId64 " pixels where the crop takes %" PRId64
                           "; resize it larger first",
                           scaled, wanted);
        resizing->axes[axis] =
            (Framing){(size_t)scaled, (size_t)rint((double)(scaled - shape.dims[axis]) / 2)};
    }
    layer->working_bytes = multiply_sizes(
        (size_t)input->dims[0], multiply_sizes((size_t)shape.dims[1], (size_t)shape.dims[2]));
    return set_output_shape(layer, &shape);
}

static bool run_resize(const Run *run, Error *error) {
    const Resizing *resizing = run->layer->state;
    Image source = image_of(run->layer->inputs[0], run->inputs[0]);
    Image target = image_of(run->layer->outputs, run->outputs[0]);
    return resample(&target, &source, resizing->axes[0], resizing->axes[1], resizing->filter,
                    run->layer->machine->kernels, run->workers, error);
}

/* What each byte of each colour becomes. */
typedef struct {
    float of[3][256];
} Levels;

static bool infer_normalize(Layer *layer, Error *error) {
    const Attribute *mean = node_attribute(layer->node, "mean", ATTRIBUTE_FLOATS);
    const Attribute *std = node_attribute(layer->node, "std", ATTRIBUTE_FLOATS);
    if (!mean || !std || mean->count != 3 || std->count != 3)
        return INVALID(error, "needs three numbers each for 'mean' and 'std'");
    if (!expect_pixels(layer->inputs[0], error))
        return false;
    for (int c = 0; c < 3; c++)
        for (int byte = 0; byte < 256; byte++)
            ((Levels *)layer->state)->of[c][byte] =
                ((float)byte / 255 - mean->floats[c]) / std->floats[c];
    const int64_t *dims = layer->inputs[0]->shape.dims;
    layer->outputs[0] = (Tensor){CLEAVE_FLOAT32, {4, {1, dims[2], dims[0], dims[1]}}};
    return true;
}

static void normalize_pixels(const Run *run, Range pixels, float *scratch) {
    (void)scratch;
    ImageSize size = image_size(&run->layer->outputs->shape);
    bool reverses = node_int(run->layer->node, "bgr", 0);
    for (size_t c = 0; c < size.channels; c++) {
        const float *levels = ((const Levels *)run->layer->state)->of[c];
        const uint8_t *from = (const uint8_t *)run->inputs[0] + c;
        float *to = (float *)run->outputs[0] + (reverses ? size.channels - 1 - c : c) * size.pixels;
        for (size_t i = pixels.begin; i < pixels.end; i++)
            to[i] = levels[from[i * size.channels]];
    }
}

static bool run_normalize(const Run *run, Error *error) {
    (void)error;
    run_in_parallel(run, normalize_pixels, image_size(&run->layer->outputs->shape).pixels, 3);
    return true;
}

#define IMAGE_LAYER .required_inputs = 1, .is_eager = true

const Operator op_decode_image = {IMAGE_LAYER, .shape_inputs = 1, .infer = infer_decode,
                                  .run = run_decode};
const Operator op_resize_image = {IMAGE_LAYER, .state_size = sizeof(Resizing),
                                  .infer = infer_resize, .run = run_resize};
const Operator op_normalize_image = {IMAGE_LAYER, .state_size = sizeof(Levels),
                                     .infer = infer_normalize, .run = run_normalize};
