/* The exact codec: bytes that are alike are brought together in planes, each of which is a block.
 */
#include "net/codec_parts.h"

static bool encode_planes(Buffer *coded, Coder *coder, size_t planes, size_t count, Error *error) {
    for (size_t p = 0; p < planes; p++)
        if (!block_encode(coded, coder, coder->planes.data + p * count, count, error))
            return false;
    return true;
}

static bool decode_planes(Coder *coder, size_t planes, size_t count, Span *coded, Error *error) {
    bool ok = buffer_resize(&coder->planes, multiply_sizes(planes, count), error);
    for (size_t p = 0; ok && p < planes; p++)
        ok = block_decode(coder->planes.data + p * count, count, coder, coded, error);
    return ok;
}

/* No branch depends on the data, here or below: zeros come at random. */
static inline uint8_t drop_zeros(uint32_t *words, size_t *kept, const float *values, size_t count) {
    unsigned mask = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t word;
        memcpy(&word, values + i, sizeof word);
        words[*kept] = word;
        *kept += word != 0;
        mask |= (unsigned)(word != 0) << i;
    }
    return (uint8_t)mask;
}

static inline void restore_zeros(float *values, size_t count, const uint32_t *words, size_t *used,
                                 unsigned mask) {
    for (size_t i = 0; i < count; i++, mask >>= 1) {
        uint32_t word = words[*used] & -(mask & 1);
        memcpy(values + i, &word, sizeof word);
        *used += mask & 1;
    }
}

/* The sign goes last, so that the exponent, which is what compresses, has a byte to itself. */
static void split_words(uint8_t *restrict planes, const uint32_t *restrict words, size_t count) {
    for (size_t i = 0; i < count; i++) {
        planes[i] = (uint8_t)(words[i] >> 23);
        planes[count + i] = (uint8_t)(words[i] >> 15);
        planes[2 * count + i] = (uint8_t)(words[i] >> 7);
        planes[3 * count + i] = (uint8_t)(words[i] << 1 | words[i] >> 31);
    }
}

static void join_words(uint32_t *restrict words, const uint8_t *restrict planes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t turned = (uint32_t)planes[i] << 24 | (uint32_t)planes[count + i] << 16 |
                          (uint32_t)planes[2 * count + i] << 8 | planes[3 * count + i];
        words[i] = turned >> 1 | turned << 31;
    }
}

static bool encode_floats(Buffer *coded, Coder *coder, const Tensor *tensor, Error *error) {
    size_t count = shape_count(&tensor->shape), whole = count / 8, kept = 0;
    if (!buffer_resize(&coder->words, tensor_bytes(tensor), error))
        return false;
    const float *values = tensor->data;
    uint32_t *words = (uint32_t *)coder->words.data;
    uint8_t *mask = coder->planes.data;
    for (size_t i = 0; i < whole; i++)
        mask[i] = drop_zeros(words, &kept, values + 8 * i, 8);
    mask[whole] = drop_zeros(words, &kept, values + 8 * whole, count % 8);
    if (!block_encode(coded, coder, mask, divide_up(count, 8), error))
        return false;
    split_words(coder->planes.data, words, kept);
    return encode_planes(coded, coder, sizeof(float), kept, error);
}

/* Baseline x86-64 has no instruction for it, and this form is vectorised. */
static size_t count_bits(const uint8_t *bytes, size_t size) {
    uint32_t total = 0;
    for (size_t i = 0; i < size; i++) {
        uint8_t pairs = (uint8_t)(bytes[i] - (bytes[i] >> 1 & 0x55));
        uint8_t fours = (uint8_t)((pairs & 0x33) + (pairs >> 2 & 0x33));
        total += (fours + (fours >> 4)) & 0x0F;
    }
    return total;
}

static bool decode_floats(const Tensor *tensor, Coder *coder, Span *coded, Error *error) {
    size_t count = shape_count(&tensor->shape), whole = count / 8, used = 0;
    size_t mask_bytes = divide_up(count, 8), word_bytes = (count + 1) * sizeof(float);
    if (!buffer_resize(&coder->words, word_bytes + mask_bytes, error))
        return false;
    uint32_t *words = (uint32_t *)coder->words.data;
    uint8_t *mask = coder->words.data + word_bytes;
    if (!block_decode(mask, mask_bytes, coder, coded, error))
        return false;
    uint8_t last = count % 8 ? mask[whole] : 0;
    if (last >> count % 8)
        return INVALID(error, "its mask marks elements past the end");
    size_t kept = count_bits(mask, mask_bytes);
    if (!decode_planes(coder, sizeof(float), kept, coded, error))
        return false;
    join_words(words, coder->planes.data, kept);
    words[kept] = 0;
    float *values = tensor->data;
    for (size_t i = 0; i < whole; i++)
        restore_zeros(values + 8 * i, 8, words, &used, mask[i]);
    restore_zeros(values + 8 * whole, count % 8, words, &used, last);
    return true;
}

/* Each byte less the one `lag` before it. */
static void subtract_earlier(uint8_t *restrict to, const uint8_t *restrict from, size_t count,
                             size_t lag) {
    memcpy(to, from, lag);
    for (size_t i = lag; i < count; i++)
        to[i] = (uint8_t)(from[i] - from[i - lag]);
}

/* Red and blue are taken relative to green, and every plane relative to above and to the left. */
static bool encode_pixels(Buffer *coded, Coder *coder, const Tensor *tensor, Error *error) {
    size_t size = tensor_bytes(tensor), count = shape_span(&tensor->shape, 0, 2);
    if (!buffer_resize(&coder->words, size, error))
        return false;
    const uint8_t *restrict pixels = tensor->data;
    uint8_t *planes = coder->planes.data;
    bool has_colour = size > count;
    for (size_t i = 0; has_colour && i < count; i++, pixels += 3) {
        uint8_t red = pixels[0], green = pixels[1], blue = pixels[2];
        planes[i] = green;
        planes[count + i] = (uint8_t)(red - green);
        planes[2 * count + i] = (uint8_t)(blue - green);
    }
    subtract_earlier(coder->words.data, has_colour ? planes : pixels, size,
                     (size_t)tensor->shape.dims[1]);
    subtract_earlier(planes, coder->words.data, size, 1);
    return encode_planes(coded, coder, (size_t)tensor->shape.dims[2], count, error);
}

static bool decode_pixels(const Tensor *tensor, Coder *coder, Span *coded, Error *error) {
    size_t size = tensor_bytes(tensor), count = shape_span(&tensor->shape, 0, 2);
    if (!decode_planes(coder, (size_t)tensor->shape.dims[2], count, coded, error))
        return false;
    uint8_t *planes = coder->planes.data, *pixels = tensor->data, sum = 0;
    for (size_t i = 0; i < size; i++)
        planes[i] = sum += planes[i];
    for (size_t width = (size_t)tensor->shape.dims[1], i = width; i < size; i++)
        planes[i] += planes[i - width];
    if (size == count)
        memcpy(pixels, planes, size);
    for (size_t i = 0; size > count && i < count; i++, pixels += 3) {
        uint8_t green = planes[i];
        pixels[0] = (uint8_t)(planes[count + i] + green);
        pixels[1] = green;
        pixels[2] = (uint8_t)(planes[2 * count + i] + green);
    }
    return true;
}

static void transpose_bytes(uint8_t *to, const uint8_t *from, size_t rows, size_t columns) {
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            to[column * rows + row] = from[row * columns + column];
}

bool exact_encode(Buffer *coded, Coder *coder, const Tensor *tensor, Error *error) {
    size_t count = shape_count(&tensor->shape), width = type_size(tensor->type);
    if (!buffer_resize(&coder->planes, tensor_bytes(tensor), error))
        return false;
    if (tensor->type == CLEAVE_FLOAT32)
        return encode_floats(coded, coder, tensor, error);
    if (tensor_is_pixels(tensor))
        return encode_pixels(coded, coder, tensor, error);
    if (width == 1)
        return block_encode(coded, coder, tensor->data, count, error);
    transpose_bytes(coder->planes.data, tensor->data, count, width);
    return encode_planes(coded, coder, width, count, error);
}

bool exact_decode(const Tensor *tensor, Coder *coder, Span *coded, Error *error) {
    size_t count = shape_count(&tensor->shape), width = type_size(tensor->type);
    if (tensor->type == CLEAVE_FLOAT32)
        return decode_floats(tensor, coder, coded, error);
    if (tensor_is_pixels(tensor))
        return decode_pixels(tensor, coder, coded, error);
    if (width == 1)
        return block_decode(tensor->data, count, coder, coded, error);
    if (!decode_planes(coder, width, count, coded, error))
        return false;
    transpose_bytes(tensor->data, coder->planes.data, width, count);
    return true;
}
