/* Writes the reply to an inference request, straight into its body. */
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "net/oip_parts.h"

enum { NUMBER_BYTES = 32 };

/* After a failure it takes nothing more, so that only the end needs a check. */
typedef struct {
    Buffer *bytes;
    Error *error;
    bool ok;
} Writer;

static void put_bytes(Writer *writer, const void *data, size_t size) {
    writer->ok = writer->ok && buffer_append(writer->bytes, data, size, writer->error);
}

static void put(Writer *writer, const char *text) { put_bytes(writer, text, strlen(text)); }

static void put_integer(Writer *writer, uint64_t magnitude, bool is_negative) {
    char text[NUMBER_BYTES], *at = text + sizeof text;
    do
        *--at = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    if (is_negative)
        *--at = '-';
    put_bytes(writer, at, (size_t)(text + sizeof text - at));
}

static int put_piece(const char *piece, size_t size, void *writer) {
    put_bytes(writer, piece, size);
    return 0;
}

static void put_string(Writer *writer, const char *text) {
    json_t *string = json_string(text);
    if (json_dump_callback(string, put_piece, writer, JSON_ENCODE_ANY) != 0 && writer->ok)
        writer->ok = INVALID(writer->error, "cannot write the reply: a name or label is not UTF-8, "
                                            "or memory ran out");
    json_decref(string);
}

/* With enough digits to be read back exactly. Many parsers take "-0" for an integer. */
static const char *real_text(char text[NUMBER_BYTES], double value, ElementType type) {
    if (!isfinite(value))
        return isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    if (value == 0)
        return signbit(value) ? "-0.0" : "0";
    snprintf(text, NUMBER_BYTES, "%.*g", type == CLEAVE_FLOAT32 ? 9 : 17, value);
    return text;
}

/* JSON has no NaN or infinity, so they become strings, as in Protocol Buffers' JSON. */
static void put_real(Writer *writer, double value, ElementType type) {
    char text[NUMBER_BYTES];
    (isfinite(value) ? put : put_string)(writer, real_text(text, value, type));
}

static void put_signed(Writer *writer, int64_t value) {
    put_integer(writer, value < 0 ? -(uint64_t)value : (uint64_t)value, value < 0);
}

static void put_element(Writer *writer, const Tensor *tensor, size_t i) {
    const void *data = tensor->data;
    switch (tensor->type) {
    case CLEAVE_FLOAT32: put_real(writer, ((const float *)data)[i], tensor->type); break;
    case CLEAVE_FLOAT64: put_real(writer, ((const double *)data)[i], tensor->type); break;
    case CLEAVE_BOOL: put(writer, ((const uint8_t *)data)[i] ? "true" : "false"); break;
    case CLEAVE_INT8: put_signed(writer, ((const int8_t *)data)[i]); break;
    case CLEAVE_INT16: put_signed(writer, ((const int16_t *)data)[i]); break;
    case CLEAVE_UINT8: put_signed(writer, ((const uint8_t *)data)[i]); break;
    case CLEAVE_UINT16: put_signed(writer, ((const uint16_t *)data)[i]); break;
    case CLEAVE_UINT32: put_signed(writer, ((const uint32_t *)data)[i]); break;
    case CLEAVE_UINT64: put_integer(writer, ((const uint64_t *)data)[i], false); break;
    default: put_signed(writer, tensor_integer(tensor, i));
    }
}

static void put_description(Writer *writer, const char *type, const Shape *shape) {
    put(writer, ",\"datatype\":\"");
    put(writer, type);
    put(writer, "\",\"shape\":[");
    for (int axis = 0; axis < shape->rank; axis++) {
        put_bytes(writer, ",", axis > 0);
        put_signed(writer, shape->dims[axis]);
    }
    put(writer, "]");
}

static void put_binary_size(Writer *writer, size_t size) {
    put(writer, ",\"parameters\":{\"binary_data_size\":");
    put_integer(writer, size, false);
    put(writer, "}");
}

static void put_tensor(Writer *json, Writer *binary, const Tensor *tensor) {
    put_description(json, oip_type_name(tensor->type), &tensor->shape);
    if (binary) {
        put_binary_size(json, tensor_bytes(tensor));
        put_bytes(binary, tensor->data, tensor_bytes(tensor));
        return;
    }
    put(json, ",\"data\":[");
    for (size_t i = 0, count = shape_count(&tensor->shape); json->ok && i < count; i++) {
        put_bytes(json, ",", i > 0);
        put_element(json, tensor, i);
    }
    put(json, "]");
}

/* The best first, NaN last, and equals in their own order. */
static int compare_classes(const void *first, const void *second, void *scores) {
    uint32_t i = *(const uint32_t *)first, j = *(const uint32_t *)second;
    float a = ((const float *)scores)[i], b = ((const float *)scores)[j];
    if (!isnan(a) != !isnan(b))
        return isnan(a) ? 1 : -1;
    return a > b ? -1 : a < b ? 1 : (i > j) - (i < j);
}

static void put_class(Writer *json, Writer *binary, const Model *model, float score,
                      uint32_t index) {
    char number[NUMBER_BYTES], text[1024];
    const char *label = cleave_model_label(model, index);
    snprintf(text, sizeof text, "%s:%" PRIu32 "%s%s", real_text(number, score, CLEAVE_FLOAT32),
             index, label ? ":" : "", label ? label : "");
    if (!binary) {
        put_string(json, text);
        return;
    }
    uint32_t length = (uint32_t)strlen(text);
    put_bytes(binary, &length, sizeof length);
    put(binary, text);
}

/* Triton's classification: "SCORE:INDEX:LABEL" for the best classes of each item in a batch. */
static void put_classes(Writer *json, Writer *binary, const Model *model, const Tensor *scores,
                        size_t wanted) {
    bool has_batches = oip_has_batches(model) && scores->shape.rank > 0;
    size_t rows = shape_span(&scores->shape, 0, has_batches);
    size_t count = shape_span(&scores->shape, has_batches, scores->shape.rank);
    size_t best = MIN(wanted, count), start = binary ? binary->bytes->size : 0;
    Shape shape =
        has_batches ? (Shape){2, {(int64_t)rows, (int64_t)best}} : (Shape){1, {(int64_t)best}};
    uint32_t *order = memory_aligned(multiply_sizes(count, sizeof *order), json->error);
    json->ok = json->ok && order;
    put_description(json, "BYTES", &shape);
    put(json, binary ? "" : ",\"data\":[");
    for (size_t r = 0; order && json->ok && r < rows; r++) {
        float *row = (float *)scores->data + r * count;
        for (size_t c = 0; c < count; c++)
            order[c] = (uint32_t)c;
        qsort_r(order, count, sizeof *order, compare_classes, row);
        for (size_t k = 0; k < best; k++) {
            put_bytes(json, ",", !binary && r + k > 0);
            put_class(json, binary, model, row[order[k]], order[k]);
        }
    }
    if (binary)
        put_binary_size(json, binary->bytes->size - start);
    else
        put(json, "]");
    free(order);
}

static bool put_output(Writer *json, Writer *binary, const Model *model, OipOutput output,
                       const Tensor *tensor) {
    const char *name = model->graph.values[output.id].name;
    if (output.classes && tensor->type != CLEAVE_FLOAT32)
        return UNSUPPORTED(json->error, "the output '%s' is %s, and classification takes FP32",
                           name, oip_type_name(tensor->type));
    if (!output.is_binary && oip_is_binary_only(tensor->type))
        return UNSUPPORTED(json->error, "the output '%s' is %s: ask for it as binary data", name,
                           oip_type_name(tensor->type));
    put(json, "{\"name\":");
    put_string(json, name);
    if (output.classes)
        put_classes(json, output.is_binary ? binary : nullptr, model, tensor, output.classes);
    else
        put_tensor(json, output.is_binary ? binary : nullptr, tensor);
    put(json, "}");
    return json->ok && binary->ok;
}

static bool put_reply(Writer *json, Writer *binary, size_t *json_length, const json_t *header,
                      OipModel model, const Tensor *values) {
    put(json, "{\"model_name\":");
    put_string(json, model.name);
    put(json, ",\"model_version\":");
    put_string(json, model.version);
    if (oip_member(header, "id")) {
        put(json, ",\"id\":");
        put_string(json, json_string_value(oip_member(header, "id")));
    }
    put(json, ",\"outputs\":[");
    bool has_binary = false;
    for (size_t i = 0; i < oip_output_count(header, model.model); i++) {
        OipOutput output;
        put_bytes(json, ",", i > 0);
        if (!oip_output(&output, header, model.model, i, json->error) ||
            !put_output(json, binary, model.model, output, &values[output.id]))
            return false;
        has_binary |= output.is_binary;
    }
    put(json, "]}");
    *json_length = has_binary ? json->bytes->size : 0;
    put_bytes(json, binary->bytes->data, binary->bytes->size);
    return json->ok;
}

bool oip_write_reply(Buffer *body, size_t *json_length, const OipRequest *request, OipModel model,
                     const Tensor *values, Error *error) {
    /* The program around the library may have chosen a locale with a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    if (!plain)
        return OUT_OF_MEMORY(error);
    locale_t before = uselocale(plain);
    Buffer tail = {};
    body->size = 0;
    bool ok = put_reply(&(Writer){body, error, true}, &(Writer){&tail, error, true}, json_length,
                        request->header, model, values);
    buffer_free(&tail);
    uselocale(before);
    freelocale(plain);
    return ok;
}
