/* The codecs of 8, 6 and 4 bits: each channel in even steps from its least value to its greatest.
 */
#include <math.h>

#include "net/codec_parts.h"

/* A tensor with one axis moved to just after the images, so that each channel is contiguous. */
typedef struct {
    size_t images, outer, slices, inner; /* the shape around that axis */
    size_t count, length;                /* of the channels of all images */
    Tensor ranges;                       /* every least value, and then every greatest */
    float *lows, *highs, *values;
    uint8_t *codes;
} Channels;

typedef struct {
    double step;
    bool has_zero_code; /* zero may lie between two steps, so the top code stands for it */
} Grid;

static bool channels_start(Channels *channels, Coder *coder, const Tensor *tensor, int axis,
                           Error *error) {
    const Shape *shape = &tensor->shape;
    size_t count = (size_t)(shape->dims[0] * shape->dims[axis]), total = shape_count(shape);
    if (total / count < FEWEST_IN_CHANNEL)
        return INVALID(error, "the channels along axis %d are too short to have ranges", axis);
    if (!buffer_resize(&coder->ranges, 2 * count * sizeof(float), error) ||
        !buffer_resize(&coder->codes, total + 1, error) ||
        (axis > 1 && !buffer_resize(&coder->turned, tensor_bytes(tensor), error)))
        return false;
    float *ranges = (float *)coder->ranges.data;
    *channels = (Channels){(size_t)shape->dims[0],
                           shape_span(shape, 1, axis),
                           (size_t)shape->dims[axis],
                           shape_span(shape, axis + 1, shape->rank),
                           count,
                           total / count,
                           {CLEAVE_FLOAT32, {1, {2 * (int64_t)count}}, ranges},
                           ranges,
                           ranges + count,
                           axis > 1 ? (void *)coder->turned.data : tensor->data,
                           coder->codes.data};
    return true;
}

static void swap_axes(float *to, const float *from, const Channels *channels, size_t rows,
                      size_t columns) {
    size_t inner = channels->inner;
    for (size_t image = 0; image < channels->images; image++, to += rows * columns * inner)
        for (size_t row = 0; row < rows; row++)
            for (size_t column = 0; column < columns; column++)
                for (size_t i = 0; i < inner; i++)
                    to[(column * rows + row) * inner + i] = *from++;
}

static Grid grid_between(float low, float high, int top) {
    bool has_zero_code = low < 0 && high >= 0;
    return (Grid){((double)high - low) / (top - has_zero_code), has_zero_code};
}

/* From a float's bits to an integer that orders as the float does, and back. */
static int32_t ordered(int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); }

/* In integers, because a compiler may not reorder the comparisons of floats to vectorise them. */
static void find_range(float *low, float *high, const float *values, size_t count) {
    int32_t least = INT32_MAX, most = INT32_MIN;
    for (size_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, values + i, sizeof bits);
        bits = ordered(bits);
        least = MIN(least, bits);
        most = MAX(most, bits);
    }
    least = ordered(least);
    most = ordered(most);
    memcpy(low, &least, sizeof *low);
    memcpy(high, &most, sizeof *high);
}

static void quantise(uint8_t *restrict codes, const float *restrict values, size_t count, float low,
                     float high, int top) {
    Grid grid = grid_between(low, high, top);
    /* Keeps both the width of the range and the inverse of the step within a float. */
    float gain = grid.step > 1e30 ? 0x1p-2F : grid.step > 0 && grid.step < 1e-30 ? 0x1p60F : 1;
    float origin = low * gain, scale = grid.step > 0 ? (float)(1 / (grid.step * gain)) : 0;
    for (size_t i = 0; i < count; i++)
        codes[i] = (uint8_t)(int32_t)((values[i] * gain - origin) * scale + 0.5F);
    for (size_t i = 0; grid.has_zero_code && i < count; i++)
        codes[i] = values[i] == 0 ? (uint8_t)top : codes[i];
}

static void restore(float *restrict values, const uint8_t *restrict codes, size_t count, float low,
                    float high, int top) {
    Grid grid = grid_between(low, high, top);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(low + (codes[i] & top) * grid.step);
    for (size_t i = 0; grid.has_zero_code && i < count; i++)
        values[i] = (codes[i] & top) == top ? 0 : values[i];
}

/* Two codes to a byte halve zstd's work, and let a zero cost less than one bit. */
static bool encode_pairs(Buffer *coded, Coder *coder, uint8_t *codes, size_t count, Error *error) {
    size_t size = divide_up(count, 2);
    if (!buffer_resize(&coder->planes, size, error))
        return false;
    uint8_t *pairs = coder->planes.data;
    codes[count] = 0;
    for (size_t i = 0; i < size; i++)
        pairs[i] = (uint8_t)(codes[2 * i] | codes[2 * i + 1] << 4);
    return block_encode(coded, coder, pairs, size, error);
}

static bool decode_pairs(uint8_t *codes, size_t count, Coder *coder, Span *coded, Error *error) {
    size_t size = divide_up(count, 2);
    if (!buffer_resize(&coder->planes, size, error) ||
        !block_decode(coder->planes.data, size, coder, coded, error))
        return false;
    const uint8_t *restrict pairs = coder->planes.data;
    for (size_t i = 0; i < size; i++) {
        codes[2 * i] = pairs[i] & 0x0F;
        codes[2 * i + 1] = pairs[i] >> 4;
    }
    return true;
}

bool quantised_encode(Buffer *coded, Coder *coder, int bits, const Tensor *tensor, Error *error) {
    int axis;
    if (!quantised_choose_axis(&axis, coder, tensor, error) ||
        !buffer_append(coded, &(uint8_t){(uint8_t)axis}, 1, error))
        return false;
    if (axis == NO_AXIS)
        return exact_encode(coded, coder, tensor, error);
    Channels channels;
    if (!channels_start(&channels, coder, tensor, axis, error))
        return false;
    if (axis > 1)
        swap_axes(channels.values, tensor->data, &channels, channels.outer, channels.slices);
    size_t length = channels.length, total = channels.count * length;
    for (size_t c = 0; c < channels.count; c++) {
        const float *values = channels.values + c * length;
        find_range(&channels.lows[c], &channels.highs[c], values, length);
        quantise(channels.codes + c * length, values, length, channels.lows[c], channels.highs[c],
                 (1 << bits) - 1);
    }
    return exact_encode(coded, coder, &channels.ranges, error) &&
           (bits == 4 ? encode_pairs(coded, coder, channels.codes, total, error)
                      : block_encode(coded, coder, channels.codes, total, error));
}

bool quantised_decode(const Tensor *tensor, Coder *coder, int bits, Span *coded, Error *error) {
    const uint8_t *head = coded_take(coded, 1, error);
    if (!head)
        return false;
    int axis = *head;
    if (axis == NO_AXIS)
        return exact_decode(tensor, coder, coded, error);
    if (axis >= tensor->shape.rank)
        return INVALID(error, "it has no axis %d", axis);
    Channels channels;
    size_t total = shape_count(&tensor->shape);
    if (!channels_start(&channels, coder, tensor, axis, error) ||
        !exact_decode(&channels.ranges, coder, coded, error) ||
        !(bits == 4 ? decode_pairs(channels.codes, total, coder, coded, error)
                    : block_decode(channels.codes, total, coder, coded, error)))
        return false;
    for (size_t c = 0, length = channels.length; c < channels.count; c++) {
        float low = channels.lows[c], high = channels.highs[c];
        if (!isfinite(low) || !isfinite(high) || low > high)
            return INVALID(error, "a channel ranges from %g to %g", low, high);
        restore(channels.values + c * length, channels.codes + c * length, length, low, high,
                (1 << bits) - 1);
    }
    if (axis > 1)
        swap_axes(tensor->data, channels.values, &channels, channels.slices, channels.outer);
    return true;
}
