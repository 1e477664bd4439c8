/* The JSON of an inference request: jansson reads its outline, and this file its tensors. */
#include <locale.h>
#include <math.h>
#include <stdckdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "net/oip_parts.h"

enum {
    INPUT_DEPTH = 3, /* the request, its list of inputs, and one input */
    MAX_OUTLINE_BYTES = 1 << 20,
    JANSSON_GROWTH = 128, /* more than the memory that it takes for each byte of "[{},{},..." */
    MAX_WORD = 400,       /* the largest double, written without an exponent, has 309 digits */
};

/* From an opening quote to the closing one, or past the end. */
static size_t string_end(const char *text, size_t at, size_t size) {
    for (at++; at < size && text[at] != '"'; at++)
        at += text[at] == '\\';
    return at;
}

/* From an opening bracket to just past the closing one, or to the end. */
static size_t array_end(const char *text, size_t at, size_t size) {
    for (size_t depth = 0; at < size; at++)
        if (text[at] == '"')
            at = string_end(text, at, size);
        else if (text[at] == '[')
            depth++;
        else if (text[at] == ']' && --depth == 0)
            return at + 1;
    return size;
}

static bool append_within(Buffer *outline, const char *text, size_t size, size_t limit,
                          Error *error) {
    if (size > limit - outline->size)
        return FAIL(error, CLEAVE_ERROR_LIMIT,
                    "apart from its tensors, the request's JSON is past the limit of %s",
                    bytes_text(limit).text);
    return buffer_append(outline, text, size, error);
}

static bool write_outline(Buffer *outline, const char *text, size_t size, size_t limit,
                          Error *error) {
    size_t copied = 0, depth = 0;
    for (size_t at = 0; at < size; at++)
        if (text[at] == '"') {
            at = string_end(text, at, size);
        } else if (text[at] == '[' && depth == INPUT_DEPTH) {
            char place[48];
            size_t end = array_end(text, at, size);
            int length = snprintf(place, sizeof place, "[%zu,%zu]", at, end);
            if (!append_within(outline, text + copied, at - copied, limit, error) ||
                !append_within(outline, place, (size_t)length, limit, error))
                return false;
            copied = end;
            at = end - 1;
        } else {
            depth += text[at] == '[' || text[at] == '{';
            depth -= text[at] == ']' || text[at] == '}';
        }
    return append_within(outline, text + copied, size - copied, limit, error);
}

json_t *oip_parse_outline(Span text, size_t memory_limit, Error *error) {
    Buffer outline = {};
    json_t *header = nullptr;
    json_error_t problem;
    if (write_outline(&outline, text.size ? text.data : "", text.size,
                      MIN(memory_limit / JANSSON_GROWTH, (size_t)MAX_OUTLINE_BYTES), error) &&
        !(header = json_loadb((const char *)outline.data, outline.size, JSON_REJECT_DUPLICATES,
                              &problem)))
        (void)INVALID(error, "the request is not JSON: %s", problem.text);
    buffer_free(&outline);
    return header;
}

/* A number is `digits` times ten to the `exponent`, if all of its digits fit. */
typedef struct {
    uint64_t digits;
    int exponent;
    bool is_negative, is_integer, is_too_long;
} Decimal;

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static const char *read_digits(Decimal *number, const char *at) {
    for (; is_digit(*at); at++)
        number->is_too_long |= ckd_mul(&number->digits, number->digits, 10) ||
                               ckd_add(&number->digits, number->digits, *at - '0');
    return at;
}

static bool read_decimal(Decimal *number, const char *word) {
    *number = (Decimal){.is_negative = *word == '-'};
    const char *start = word + number->is_negative, *at = read_digits(number, start);
    if (at == start || (*start == '0' && at > start + 1))
        return false;
    number->is_integer = !*at;
    if (*at == '.') {
        start = at + 1;
        if ((at = read_digits(number, start)) == start)
            return false;
        number->exponent = (int)(start - at);
    }
    if (*at != 'e' && *at != 'E')
        return !*at;
    Decimal power = {.is_negative = at[1] == '-'};
    start = at + 1 + (at[1] == '-' || at[1] == '+');
    at = read_digits(&power, start);
    number->is_too_long |= power.is_too_long || power.digits > INT16_MAX;
    number->exponent += (power.is_negative ? -1 : 1) * (int)(power.digits & INT16_MAX);
    return at > start && !*at;
}

/* Several times as fast as strtof. The double is off by an ulp or two, which changes the nearest
 * float only if it lies next to the midpoint of two floats. */
static bool round_quickly(float *result, Decimal number) {
    static const double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    enum { MIDPOINT = 1 << 28, DOUBT = 4 };
    if (number.is_too_long || number.exponent > 0 || -number.exponent >= (int)COUNT_OF(POWERS))
        return false;
    double value = (double)number.digits / POWERS[-number.exponent];
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    *result = (float)(number.is_negative ? -value : value);
    return abs((int)(bits & (2 * MIDPOINT - 1)) - MIDPOINT) > DOUBT;
}

/* Triton's clients write these bare, and those that keep to JSON in quotes. */
static bool read_non_finite(double *value, const char *word) {
    static const struct {
        const char *bare, *quoted;
        double value;
    } WORDS[] = {{"NaN", "\"NaN\"", NAN},
                 {"Infinity", "\"Infinity\"", INFINITY},
                 {"-Infinity", "\"-Infinity\"", -INFINITY}};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (text_equal(word, WORDS[i].bare) || text_equal(word, WORDS[i].quoted)) {
            *value = WORDS[i].value;
            return true;
        }
    return false;
}

static bool read_real(void *element, ElementType type, const char *word, locale_t locale) {
    Decimal number;
    double value;
    float single;
    if (read_decimal(&number, word)) {
        value = type == CLEAVE_FLOAT64           ? strtod_l(word, nullptr, locale)
                : round_quickly(&single, number) ? single
                                                 : strtof_l(word, nullptr, locale);
        if (isinf(value))
            return false;
    } else if (!read_non_finite(&value, word)) {
        return false;
    }
    if (type == CLEAVE_FLOAT64)
        *(double *)element = value;
    else
        *(float *)element = (float)value;
    return true;
}

static bool read_integer(void *element, ElementType type, const char *word) {
    bool is_signed =
        type == CLEAVE_INT8 || type == CLEAVE_INT16 || type == CLEAVE_INT32 || type == CLEAVE_INT64;
    size_t size = type_size(type);
    uint64_t most = UINT64_MAX >> (64 - 8 * size + is_signed);
    Decimal number;
    if (!read_decimal(&number, word) || !number.is_integer || number.is_too_long ||
        number.digits > (!number.is_negative ? most : (most + 1) * is_signed))
        return false;
    uint64_t bits = number.is_negative ? -number.digits : number.digits;
    memcpy(element, &bits, size);
    return true;
}

static bool read_element(void *element, ElementType type, const char *word, locale_t locale) {
    if (type == CLEAVE_FLOAT32 || type == CLEAVE_FLOAT64)
        return read_real(element, type, word, locale);
    if (type != CLEAVE_BOOL)
        return read_integer(element, type, word);
    *(uint8_t *)element = text_equal(word, "true");
    return *(uint8_t *)element || text_equal(word, "false");
}

static bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

/* Copies printable ASCII up to the next comma or bracket, so that an error can quote it. */
static const char *copy_word(char word[MAX_WORD], const char *at, const char *end) {
    size_t length = 0;
    for (; at < end && length < MAX_WORD - 1 && *at > ' ' && *at <= '~' && *at != ',' && *at != ']';
         at++)
        word[length++] = *at;
    word[length] = 0;
    return at;
}

static bool read_elements(uint8_t *elements, size_t room, size_t *count, ElementType type,
                          Span array, locale_t locale, Error *error) {
    const char *at = array.data, *end = at + array.size;
    enum { AFTER_OPENING, AFTER_COMMA, AFTER_VALUE } state = AFTER_COMMA;
    size_t size = type_size(type);
    for (*count = 0; at < end;)
        if (is_space(*at)) {
            at++;
        } else if ((*at == '[' && state != AFTER_VALUE) || (*at == ']' && state != AFTER_COMMA) ||
                   (*at == ',' && state == AFTER_VALUE)) {
            state = *at == '[' ? AFTER_OPENING : *at == ',' ? AFTER_COMMA : AFTER_VALUE;
            at++;
        } else {
            char word[MAX_WORD];
            at = copy_word(word, at, end);
            if (state == AFTER_VALUE || !*word)
                return INVALID(error, "the array is not JSON at element %zu", *count);
            if (*count < room && !read_element(elements + *count * size, type, word, locale))
                return INVALID(error, "element %zu is %.40s, which %s cannot hold", *count, word,
                               oip_type_name(type));
            ++*count;
            state = AFTER_VALUE;
        }
    return true;
}

bool oip_parse_elements(void *elements, size_t room, size_t *count, ElementType type, Span array,
                        Error *error) {
    /* The program around the library may have chosen a locale with a decimal comma. */
    locale_t locale = newlocale(LC_ALL_MASK, "C", nullptr);
    if (!locale)
        return OUT_OF_MEMORY(error);
    bool ok = read_elements(elements, room, count, type, array, locale, error);
    freelocale(locale);
    return ok;
}
