/* The table of codecs, and the way from each to the code that does its work. */
#include "data/image.h"
#include "net/codec_parts.h"

typedef struct {
    double encode, decode;
} Cycles;

/* Cycles for each byte of the tensor, as measured for docs/codecs.md. */
static const struct {
    const char *name;
    Cycles cycles;
    int bits, quality;
} CODECS[CODEC_COUNT] = {
    [CODEC_RAW] = {"raw", {0.1, 0.1}},
    [CODEC_ZSTD] = {"zstd", {2.5, 1.3}},
    [CODEC_BITS_8] = {"8bit", {2.3, 0.9}, .bits = 8},
    [CODEC_BITS_6] = {"6bit", {2.3, 0.9}, .bits = 6},
    [CODEC_BITS_4] = {"4bit", {1.7, 0.6}, .bits = 4},
    [CODEC_JPEG_95] = {"jpeg95", {5.3, 6.3}, .quality = 95},
    [CODEC_JPEG_85] = {"jpeg85", {4.4, 4.6}, .quality = 85},
    [CODEC_JPEG_70] = {"jpeg70", {3.9, 3.6}, .quality = 70},
};
static const Cycles EXACT_CYCLES_UNLESS_FLOAT = {7.2, 4}, CYCLES_TO_START = {30000, 8000};

const char *codec_name(Codec codec) { return codec < CODEC_COUNT ? CODECS[codec].name : "unknown"; }

Codec codec_from_name(const char *name) {
    Codec codec = CODEC_RAW;
    while (codec < CODEC_COUNT && !text_equal(CODECS[codec].name, name))
        codec++;
    return codec;
}

static Image as_image(const Tensor *pixels) {
    const int64_t *dims = pixels->shape.dims;
    return (Image){(size_t)dims[0], (size_t)dims[1], (size_t)dims[2], pixels->data};
}

bool codec_applies(Codec codec, const Tensor *tensor) {
    if (codec >= CODEC_COUNT || type_size(tensor->type) == 0)
        return false;
    if (!CODECS[codec].quality)
        return !CODECS[codec].bits || tensor->type == CLEAVE_FLOAT32;
    Image image = as_image(tensor);
    return tensor_is_pixels(tensor) && tensor_bytes(tensor) > 0 &&
           MAX(image.height, image.width) <= MAX_JPEG_SIDE &&
           image.height * image.width <= MAX_IMAGE_PIXELS;
}

static Cycles estimate(Codec codec, const Tensor *tensor) {
    Cycles start = codec == CODEC_RAW ? (Cycles){} : CYCLES_TO_START;
    Cycles rate = codec == CODEC_ZSTD && tensor->type != CLEAVE_FLOAT32 ? EXACT_CYCLES_UNLESS_FLOAT
                                                                        : CODECS[codec].cycles;
    double bytes = (double)tensor_bytes(tensor);
    return (Cycles){start.encode + rate.encode * bytes, start.decode + rate.decode * bytes};
}

double codec_encode_cycles(Codec codec, const Tensor *tensor) {
    return estimate(codec, tensor).encode;
}

double codec_decode_cycles(Codec codec, const Tensor *tensor) {
    return estimate(codec, tensor).decode;
}

static bool check_applies(Codec codec, const Tensor *tensor, Error *error) {
    return codec_applies(codec, tensor) ||
           INVALID(error, "the codec %s does not apply to %s %s", codec_name(codec),
                   type_name(tensor->type), shape_text(&tensor->shape).text);
}

bool codec_encode(Buffer *coded, Coder *coder, Codec codec, const Tensor *tensor, Error *error) {
    coded->size = 0;
    if (!check_applies(codec, tensor, error))
        return false;
    if (codec == CODEC_RAW || tensor_bytes(tensor) == 0)
        return buffer_append(coded, tensor->data, tensor_bytes(tensor), error);
    if (codec == CODEC_ZSTD)
        return exact_encode(coded, coder, tensor, error);
    if (CODECS[codec].bits)
        return quantised_encode(coded, coder, CODECS[codec].bits, tensor, error);
    Image image = as_image(tensor);
    return image_encode_jpeg(coded, &image, CODECS[codec].quality, error);
}

static bool decode_raw(const Tensor *tensor, Span *coded, Error *error) {
    const uint8_t *bytes = coded_take(coded, tensor_bytes(tensor), error);
    if (bytes)
        memcpy(tensor->data, bytes, tensor_bytes(tensor));
    return bytes != nullptr;
}

static bool decode_jpeg(const Tensor *tensor, Span *coded, Error *error) {
    ImageFile file = {coded->data, coded->size};
    Image expected = as_image(tensor), found;
    coded->size = 0;
    if (file.size == 0 || file.data[0] != 0xFF)
        return INVALID(error, "it is not a JPEG");
    if (!image_measure(&found, file, error))
        return false;
    if (found.height != expected.height || found.width != expected.width)
        return INVALID(error, "its JPEG has %zu rows of %zu pixels", found.height, found.width);
    return image_decode(&expected, file, error);
}

static bool decode(const Tensor *tensor, Coder *coder, Codec codec, Span *coded, Error *error) {
    if (tensor_bytes(tensor) == 0)
        return true;
    if (codec == CODEC_RAW)
        return decode_raw(tensor, coded, error);
    if (codec == CODEC_ZSTD)
        return exact_decode(tensor, coder, coded, error);
    if (CODECS[codec].bits)
        return quantised_decode(tensor, coder, CODECS[codec].bits, coded, error);
    return decode_jpeg(tensor, coded, error);
}

bool codec_decode(const Tensor *tensor, Coder *coder, Codec codec, Span coded, Error *error) {
    if (!check_applies(codec, tensor, error))
        return false;
    return (decode(tensor, coder, codec, &coded, error) &&
            (coded.size == 0 || INVALID(error, "it has %zu bytes too many", coded.size))) ||
           FAIL_IN(error, "a %s tensor coded as %s", shape_text(&tensor->shape).text,
                   codec_name(codec));
}
