/* The codecs: round trips, error bounds, awkward values and damaged input. */
#include <float.h>
#include <math.h>

#include "base/sizes.h"
#include "net/codec.h"
#include "unit.h"

#define SHAPE(...) ((Shape){COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

/* All tests share one coder, as requests do. */
static Coder coder;
static Buffer coded;
static Pool pool;
static Error error;
static unsigned short seed[3] = {1, 2, 3};

static float uniform(double low, double high) {
    return (float)(low + (high - low) * erand48(seed));
}

static Tensor zeros(ElementType type, Shape shape) {
    return (Tensor){type, shape, pool_array(&pool, shape_count(&shape), type_size(type), &error)};
}

static Tensor floats(Shape shape, double low, double high, double zero_share) {
    Tensor tensor = zeros(CLEAVE_FLOAT32, shape);
    for (size_t i = 0; i < shape_count(&shape); i++)
        ((float *)tensor.data)[i] = uniform(0, 1) < zero_share ? 0 : uniform(low, high);
    return tensor;
}

static Tensor picture(int64_t height, int64_t width, int64_t channels) {
    Tensor tensor = zeros(CLEAVE_UINT8, SHAPE(height, width, channels));
    uint8_t *at = tensor.data;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            for (int c = 0; c < channels; c++)
                *at++ = (uint8_t)(80 + 40 * c + 60 * sin(x / 19.0 + y / 31.0 + c) + uniform(0, 2));
    return tensor;
}

static void *round_trip(Codec codec, Tensor tensor) {
    Tensor back = zeros(tensor.type, tensor.shape);
    memset(back.data, 0xFF, tensor_bytes(&back));
    assert_true(codec_encode(&coded, &coder, codec, &tensor, &error));
    assert_true(codec_decode(&back, &coder, codec, (Span){coded.data, coded.size}, &error));
    return back.data;
}

static void assert_exact(Codec codec, Tensor tensor) {
    assert_memory_equal(round_trip(codec, tensor), tensor.data, tensor_bytes(&tensor));
}

/* One code may be kept for zero. */
static double half_step(Codec codec, double width) {
    return 0.501 * width / (codec == CODEC_BITS_8 ? 254 : codec == CODEC_BITS_6 ? 62 : 14);
}

static void names_lead_back(void **) {
    for (Codec codec = 0; codec < CODEC_COUNT; codec++)
        assert_int_equal(codec_from_name(codec_name(codec)), codec);
    assert_int_equal(codec_from_name("5bit"), CODEC_COUNT);
}

static void exact_codecs_keep_every_bit(void **) {
    const Shape shapes[] = {{},          SHAPE(0),       SHAPE(2, 0, 3),  SHAPE(7),      SHAPE(8),
                            SHAPE(9001), SHAPE(1, 1, 3), SHAPE(40, 1, 1), SHAPE(9, 7, 3)};
    for (ElementType type = 0; type <= CLEAVE_BFLOAT16; type++)
        for (size_t s = 0; type_size(type) && s < COUNT_OF(shapes); s++) {
            Tensor tensor = zeros(type, shapes[s]);
            assert_exact(CODEC_ZSTD, tensor);
            for (size_t i = 0; i < tensor_bytes(&tensor); i++)
                ((uint8_t *)tensor.data)[i] = i / 4 % 3 == 1 ? 0 : (uint8_t)nrand48(seed);
            assert_exact(CODEC_RAW, tensor);
            assert_exact(CODEC_ZSTD, tensor);
        }
    uint32_t odd[] = {0x80000000, 0x7F800001, 0xFFC12345, 1, 0, 0x7F800000};
    assert_exact(CODEC_ZSTD, (Tensor){CLEAVE_FLOAT32, SHAPE(COUNT_OF(odd)), odd});
}

static void the_exact_codec_compresses(void **) {
    assert_exact(CODEC_ZSTD, floats(SHAPE(1, 32, 28, 28), 0, 6, 0.5));
    assert_true(coded.size < 0.46 * 4 * 32 * 28 * 28);
    assert_exact(CODEC_ZSTD, picture(100, 120, 3));
    assert_true(coded.size < 0.45 * 100 * 120 * 3);
}

static void each_channel_is_within_half_a_step(void **) {
    static const double RANGES[][2] = {
        {0, 6},         {-3, 5},    {-2, 0},    {-9, -8},     {90000, 91000}, {-FLT_MAX, FLT_MAX},
        {0, FLT_MAX},   {0, 1e-40}, {0.1, 0.1}, {-7.3, -7.3}, {0, 0},         {FLT_MAX, FLT_MAX},
        {-1e-35, 1e-35}};
    enum { LENGTH = 37 * 37 };
    Tensor tensor = zeros(CLEAVE_FLOAT32, SHAPE(1, COUNT_OF(RANGES), 37, 37));
    float *values = tensor.data;
    for (size_t i = 0; i < COUNT_OF(RANGES) * LENGTH; i++) {
        double low = RANGES[i / LENGTH][0], high = RANGES[i / LENGTH][1];
        values[i] = i % 5 == 0 && low <= 0 && high >= 0 ? 0 : uniform(low, high);
    }
    for (Codec codec = CODEC_BITS_8; codec <= CODEC_BITS_4; codec++) {
        const float *back = round_trip(codec, tensor);
        assert_true(coded.size < tensor_bytes(&tensor) / (codec == CODEC_BITS_4 ? 8 : 4));
        for (size_t i = 0; i < COUNT_OF(RANGES) * LENGTH; i++) {
            double width = values[i] == 0 ? 0 : RANGES[i / LENGTH][1] - RANGES[i / LENGTH][0];
            assert_true(fabs((double)back[i] - values[i]) <= 1.01 * half_step(codec, width));
        }
    }
}

static void scores_survive_beside_boxes(void **) {
    const struct {
        Shape shape;
        int axis;
    } cases[] = {{SHAPE(1, 840, 85), 2},     {SHAPE(1, 85, 840), 1},     {SHAPE(2, 300, 5), 2},
                 {SHAPE(2, 3, 85, 8, 8), 2}, {SHAPE(1, 3, 8, 8, 85), 4}, {SHAPE(85, 4, 100), 0}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        const Shape *shape = &cases[c].shape;
        Tensor tensor = floats(*shape, 0, 1, 0);
        float *values = tensor.data;
        size_t inner = shape_span(shape, cases[c].axis + 1, shape->rank);
        for (size_t i = 0; i < shape_count(shape); i++)
            values[i] *= i / inner % (size_t)shape->dims[cases[c].axis] < 4 ? 640 : 1;
        for (Codec codec = CODEC_BITS_8; codec <= CODEC_BITS_4; codec++) {
            const float *back = round_trip(codec, tensor);
            assert_true(coded.size < tensor_bytes(&tensor) / 3);
            for (size_t i = 0; i < shape_count(shape); i++) {
                bool is_box = i / inner % (size_t)shape->dims[cases[c].axis] < 4;
                assert_true(fabsf(back[i] - values[i]) <= half_step(codec, is_box ? 640 : 1));
            }
        }
    }
}

static void what_cannot_be_quantised_is_exact(void **) {
    const Shape shapes[] = {{}, SHAPE(5), SHAPE(840, 85), SHAPE(1, 64, 1, 1), SHAPE(1, 0, 4, 4)};
    const uint32_t odd[] = {0x7F800000, 0xFF800000, 0x7F800001, 0xFFC12345};
    Tensor mixed_both_ways = floats(SHAPE(1, 16, 16), 1, 2, 0);
    for (size_t i = 0; i < 256; i++)
        ((float *)mixed_both_ways.data)[i] *= (i < 16 ? 1e-6F : 1) * (i % 16 < 4 ? 640 : 1);
    for (Codec codec = CODEC_BITS_8; codec <= CODEC_BITS_4; codec++) {
        assert_exact(codec, mixed_both_ways);
        for (size_t s = 0; s < COUNT_OF(shapes); s++)
            assert_exact(codec, floats(shapes[s], -5, 5, 0.2));
        for (size_t i = 0; i < COUNT_OF(odd); i++) {
            Tensor tensor = floats(SHAPE(1, 4, 5, 5), -1, 1, 0);
            memcpy((float *)tensor.data + 60, &odd[i], sizeof *odd);
            assert_exact(codec, tensor);
        }
    }
}

static void jpeg_is_close_and_shrinks_with_quality(void **) {
    for (int channels = 1; channels <= 3; channels += 2) {
        Tensor tensor = picture(601, 703, channels);
        size_t size = tensor_bytes(&tensor), before = size / 4;
        for (Codec codec = CODEC_JPEG_95; codec <= CODEC_JPEG_70; codec++) {
            const uint8_t *back = round_trip(codec, tensor);
            for (size_t i = 0; i < size; i++)
                assert_true(abs(back[i] - ((uint8_t *)tensor.data)[i]) <= 16);
            assert_true(coded.size < before);
            before = coded.size;
        }
        tensor.shape.dims[0]--;
        assert_false(
            codec_decode(&tensor, &coder, CODEC_JPEG_70, (Span){coded.data, coded.size}, &error));
    }
}

static void a_codec_refuses_other_tensors(void **) {
    const Tensor others[] = {picture(4, 4, 4), picture(0, 4, 3), picture(1, 70000, 1),
                             zeros(CLEAVE_INT32, SHAPE(4, 4, 3))};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        for (Codec codec = CODEC_BITS_8; codec <= CODEC_COUNT; codec++) {
            assert_false(codec_encode(&coded, &coder, codec, &others[i], &error));
            assert_false(codec_decode(&others[i], &coder, codec, (Span){"", 0}, &error));
        }
}

/* From a block of exactly that size, so that the sanitizer sees any read past it. */
static bool decodes(const Tensor *tensor, Codec codec, size_t size, int mutations) {
    uint8_t *copy = calloc(MAX(size, 1), 1);
    assert_non_null(copy);
    memcpy(copy, coded.data, MIN(size, coded.size));
    for (int i = 0; i < mutations; i++)
        copy[(size_t)nrand48(seed) % MAX(i ? size : MIN(size, 24), 1)] = (uint8_t)nrand48(seed);
    Coder fresh = {};
    bool ok = codec_decode(tensor, &fresh, codec, (Span){copy, size}, &error);
    coder_free(&fresh);
    free(copy);
    return ok;
}

static void damage_is_refused_or_harmless(void **) {
    const Tensor tensors[] = {floats(SHAPE(1, 5, 9, 9), -1, 3, 0.6), picture(20, 17, 3),
                              zeros(CLEAVE_INT64, SHAPE(99))};
    for (size_t t = 0; t < COUNT_OF(tensors); t++)
        for (Codec codec = 0; codec < CODEC_COUNT; codec++) {
            if (!codec_applies(codec, &tensors[t]))
                continue;
            Tensor target = {tensors[t].type, tensors[t].shape, round_trip(codec, tensors[t])};
            for (size_t size = 0; size < coded.size; size++)
                assert_false(decodes(&target, codec, size, 0));
            assert_true(codec >= CODEC_JPEG_95 || !decodes(&target, codec, coded.size + 1, 0));
            int refused = 0;
            for (int i = 0; i < 500; i++)
                refused += !decodes(&target, codec, coded.size, 1 + i % 4);
            assert_true(codec == CODEC_RAW || refused > 0);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_lead_back),
        cmocka_unit_test(exact_codecs_keep_every_bit),
        cmocka_unit_test(the_exact_codec_compresses),
        cmocka_unit_test(each_channel_is_within_half_a_step),
        cmocka_unit_test(scores_survive_beside_boxes),
        cmocka_unit_test(what_cannot_be_quantised_is_exact),
        cmocka_unit_test(jpeg_is_close_and_shrinks_with_quality),
        cmocka_unit_test(a_codec_refuses_other_tensors),
        cmocka_unit_test(damage_is_refused_or_harmless),
    };
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    coder_free(&coder);
    buffer_free(&coded);
    pool_free(&pool);
    return failures;
}
