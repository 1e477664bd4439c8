/* The inference protocol's bodies, where a real client cannot reach: digits, limits and damage. */
#include <math.h>
#include <stdio.h>
#include <zlib.h>

#include "base/random.h"
#include "base/sizes.h"
#include "net/oip_parts.h"
#include "unit.h"

enum { PLENTY = 1 << 24 };

static bool parses(void *element, ElementType type, const char *word) {
    char text[100];
    size_t count, size = (size_t)snprintf(text, sizeof text, "[%s]", word);
    Error error;
    return oip_parse_elements(element, 1, &count, type, (Span){text, size}, &error) && count == 1;
}

/* Next to the midpoint of two floats, rounding by way of a double goes wrong. */
static void floats_are_rounded_as_strtof_does(void **) {
    Random random = {1};
    for (int i = 0; i < 200000; i++) {
        float low = ldexpf((float)random_fraction(&random) - 0.5f, i % 120 - 60), ours;
        double midpoint = ((double)low + nextafterf(low, INFINITY)) / 2;
        char word[64];
        snprintf(word, sizeof word, "%.*g", 1 + i % 23, midpoint);
        float theirs = strtof(word, nullptr);
        assert_true(parses(&ours, CLEAVE_FLOAT32, word));
        assert_memory_equal(&ours, &theirs, sizeof ours);
    }
}

static void an_element_must_fit_its_type(void **) {
    static const struct {
        ElementType type;
        const char *good, *bad;
    } CASES[] = {
        {CLEAVE_INT8, "-128", "-129"},
        {CLEAVE_INT8, "127", "128"},
        {CLEAVE_UINT8, "-0", "-1"},
        {CLEAVE_INT32, "0", "0.5"},
        {CLEAVE_INT64, "-9223372036854775808", "9223372036854775808"},
        {CLEAVE_UINT64, "18446744073709551615", "18446744073709551616"},
        {CLEAVE_BOOL, "false", "0"},
        {CLEAVE_FLOAT32, "3.4e38", "3.5e38"},
        {CLEAVE_FLOAT32, "1e-65536", "1e65536"},
        {CLEAVE_FLOAT32, "0.1", "01"},
        {CLEAVE_FLOAT32, "1E+1", "1e"},
        {CLEAVE_FLOAT32, "1.0", "1."},
        {CLEAVE_FLOAT32, " [ [1], [] ] ", "1,"},
        {CLEAVE_FLOAT64, "NaN", "null"},
        {CLEAVE_FLOAT64, "\"-Infinity\"", "\"1\""},
        {CLEAVE_FLOAT64, "1e308", "0x1"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        uint64_t element;
        assert_true(parses(&element, CASES[i].type, CASES[i].good));
        assert_false(parses(&element, CASES[i].type, CASES[i].bad));
    }
}

static cleave_status status_of(const Model *model, Span body, const char *json_length,
                               const char *encoding, size_t limit) {
    OipRequest request;
    Error error;
    bool ok = oip_read_request(&request, model, body, json_length, encoding, limit, &error);
    assert_true(request.pool.bytes <= limit);
    oip_request_free(&request);
    return ok ? CLEAVE_OK : error.status;
}

static void a_request_keeps_to_its_memory(void **state) {
    enum { COUNT = 20000 };
    static char text[2 * COUNT + 100];
    static uint8_t packed[1000];
    size_t size = (size_t)sprintf(
        text, "{\"inputs\":[{\"name\":\"x\",\"datatype\":\"FP64\",\"shape\":[%d],\"data\":[0",
        COUNT);
    for (int i = 1; i < COUNT; i++)
        size += (size_t)sprintf(text + size, ",0");
    size += (size_t)sprintf(text + size, "]}]}");
    uLongf packed_size = sizeof packed;
    assert_int_equal(compress(packed, &packed_size, (const uint8_t *)text, size), Z_OK);
    Span plain = {text, size}, small = {packed, packed_size}, cut = {packed, packed_size - 1};
    assert_int_equal(status_of(*state, plain, nullptr, nullptr, 170000), CLEAVE_OK);
    assert_int_equal(status_of(*state, plain, nullptr, nullptr, 150000), CLEAVE_ERROR_LIMIT);
    assert_int_equal(status_of(*state, plain, nullptr, nullptr, 1000), CLEAVE_ERROR_LIMIT);
    assert_int_equal(status_of(*state, small, nullptr, "deflate", 210000), CLEAVE_OK);
    assert_int_equal(status_of(*state, small, nullptr, "deflate", 170000), CLEAVE_ERROR_LIMIT);
    assert_int_equal(status_of(*state, small, nullptr, "deflate", 30000), CLEAVE_ERROR_LIMIT);
    assert_int_equal(status_of(*state, cut, nullptr, "deflate", PLENTY), CLEAVE_ERROR_INVALID);
}

/* Each body is a block of its own size, so that the sanitizer sees a read past it. */
static void damage_is_survived(void **state) {
    static const char *const HEADERS[] = {
        "{\"id\":\"\\\"[\",\"inputs\":[{\"name\":\"a\",\"datatype\":\"FP32\",\"shape\":[2,1],"
        "\"data\":[[1.5e1],[\"NaN\"]]},{\"name\":\"b\",\"datatype\":\"INT32\",\"shape\":[2],"
        "\"parameters\":{\"binary_data_size\":8}}],\"parameters\":{\"timeout\":5}}",
        "{\"inputs\":[{\"name\":\"image.file\",\"datatype\":\"BYTES\",\"shape\":[1],"
        "\"parameters\":{\"binary_data_size\":8}}]}"};
    static const char REPLACEMENTS[] = "[]{}\",:\\-09e \xff", TAIL[8] = {4};
    for (size_t h = 0; h < COUNT_OF(HEADERS); h++) {
        size_t length = strlen(HEADERS[h]), size = length + sizeof TAIL;
        char *body = malloc(size), json_length[24];
        snprintf(json_length, sizeof json_length, "%zu", length);
        memcpy(body, HEADERS[h], length);
        memcpy(body + length, TAIL, sizeof TAIL);
        assert_int_equal(status_of(*state, (Span){body, size}, json_length, nullptr, PLENTY),
                         CLEAVE_OK);
        for (size_t at = 0; at < size; at++) {
            char original = body[at], *start = malloc(MAX(at, 1));
            memcpy(start, body, at);
            assert_int_not_equal(status_of(*state, (Span){start, at}, nullptr, nullptr, PLENTY),
                                 CLEAVE_OK);
            free(start);
            for (size_t r = 0; r < sizeof REPLACEMENTS; r++) {
                body[at] = REPLACEMENTS[r];
                status_of(*state, (Span){body, size}, json_length, nullptr, PLENTY);
            }
            body[at] = original;
        }
        free(body);
    }
}

static int load_model(void **state) {
    Error error;
    return !(*state = cleave_model_load(EXAMPLES "/fashion.onnx", nullptr, &error));
}

static int free_model(void **state) {
    cleave_model_free(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_are_rounded_as_strtof_does),
        cmocka_unit_test(an_element_must_fit_its_type),
        cmocka_unit_test(a_request_keeps_to_its_memory),
        cmocka_unit_test(damage_is_survived),
    };
    return cmocka_run_group_tests(tests, load_model, free_model);
}
