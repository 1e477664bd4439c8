/* Reads an inference request of the Open Inference Protocol. */
#define ZLIB_CONST
#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <zlib.h>

#include "base/sizes.h"
#include "net/oip_parts.h"

typedef struct {
    OipRequest *request;
    const Model *model;
    Span text, binary; /* the JSON, and what is left of the bytes behind it */
    size_t memory_limit;
} Reader;

json_t *oip_member(const json_t *object, const char *key) {
    json_t *member = json_object_get(object, key);
    return json_is_null(member) ? nullptr : member;
}

json_t *oip_parameter(const json_t *object, const char *key) {
    return oip_member(json_object_get(object, "parameters"), key);
}

static bool too_large(const Reader *reader, Error *error) {
    return FAIL(error, CLEAVE_ERROR_LIMIT, "the request needs more than the limit of %s of memory",
                bytes_text(reader->memory_limit).text);
}

static void *allocate(Reader *reader, size_t count, size_t size, Error *error) {
    Pool *pool = &reader->request->pool;
    if (add_sizes(pool->bytes, multiply_sizes(count, size)) > reader->memory_limit &&
        !too_large(reader, error))
        return nullptr;
    return pool_aligned(pool, count, size, error);
}

/* Without `plain` it only finds the size, and gives up once that is past the limit. */
static bool inflate_into(uint8_t *plain, size_t *size, const Reader *reader, Span packed,
                         Error *error) {
    enum { GZIP_OR_ZLIB = MAX_WBITS + 32 };
    uint8_t scratch[16384];
    size_t limit = MIN(reader->memory_limit, UINT_MAX - sizeof scratch);
    z_stream stream = {.next_in = packed.data, .avail_in = (uInt)MIN(packed.size, UINT_MAX)};
    int status = inflateInit2(&stream, GZIP_OR_ZLIB);
    while (status == Z_OK && stream.total_out <= limit) {
        stream.next_out = plain ? plain + stream.total_out : scratch;
        stream.avail_out = (uInt)(plain ? *size - stream.total_out : sizeof scratch);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    *size = stream.total_out;
    bool is_whole = status == Z_STREAM_END && stream.total_in == packed.size;
    inflateEnd(&stream);
    if (status == Z_MEM_ERROR)
        return OUT_OF_MEMORY(error);
    if (*size > limit)
        return too_large(reader, error);
    return is_whole || INVALID(error, "the body is not one whole gzip or deflate stream");
}

static bool decode(Reader *reader, Span *body, const char *encoding, Error *error) {
    if (!encoding || !*encoding || strcasecmp(encoding, "identity") == 0)
        return true;
    if (strcasecmp(encoding, "gzip") != 0 && strcasecmp(encoding, "deflate") != 0)
        return UNSUPPORTED(error, "Content-Encoding must be gzip or deflate");
    size_t size = 0;
    uint8_t *plain = nullptr;
    if (!inflate_into(nullptr, &size, reader, *body, error) ||
        !(plain = allocate(reader, size, 1, error)) ||
        !inflate_into(plain, &size, reader, *body, error))
        return false;
    *body = (Span){plain, size};
    return true;
}

static bool divide(Reader *reader, Span body, const char *json_length, Error *error) {
    reader->text = body;
    if (!json_length)
        return true;
    char *end;
    unsigned long long length = strtoull(json_length, &end, 10);
    if (*json_length < '0' || *json_length > '9' || *end || length > body.size)
        return INVALID(error, OIP_LENGTH_HEADER " must be a number up to the body's %zu bytes",
                       body.size);
    if (length == 0)
        return UNSUPPORTED(error, "a raw binary request, without JSON, is not supported");
    reader->text.size = (size_t)length;
    reader->binary = (Span){(const uint8_t *)body.data + length, body.size - (size_t)length};
    return true;
}

/* Unknown parameters are ignored, as the protocol intends, unless they say where data lies. */
static bool check_parameters(const json_t *object, Error *error) {
    const json_t *parameters = oip_member(object, "parameters");
    if (parameters && !json_is_object(parameters))
        return INVALID(error, "'parameters' must be an object");
    return !oip_member(parameters, "shared_memory_region") ||
           UNSUPPORTED(error, "shared memory is not supported");
}

/* These two leave the value alone if the parameter is absent. */
static bool read_flag(bool *flag, const json_t *object, const char *key, Error *error) {
    const json_t *value = oip_parameter(object, key);
    if (value && !json_is_boolean(value))
        return INVALID(error, "'%s' must be true or false", key);
    *flag = value ? json_is_true(value) : *flag;
    return true;
}

static bool read_count(size_t *count, const json_t *object, const char *key, Error *error) {
    const json_t *value = oip_parameter(object, key);
    if (value && (!json_is_integer(value) || json_integer_value(value) < 0))
        return INVALID(error, "'%s' must be an integer that is not negative", key);
    *count = value ? (size_t)MIN((uint64_t)json_integer_value(value), SIZE_MAX) : *count;
    return true;
}

static bool find_array(Span *array, const Reader *reader, const json_t *input, const char *key,
                       Error *error) {
    const json_t *place = json_object_get(input, key);
    size_t begin = (size_t)json_integer_value(json_array_get(place, 0));
    size_t end = (size_t)json_integer_value(json_array_get(place, 1));
    if (begin >= end || end > reader->text.size)
        return INVALID(error, "'%s' must be an array", key);
    *array = (Span){(const char *)reader->text.data + begin, end - begin};
    return true;
}

static bool read_shape(Shape *shape, const Reader *reader, const json_t *input, Error *error) {
    int64_t dims[MAX_RANK];
    size_t rank;
    Span array;
    return find_array(&array, reader, input, "shape", error) &&
           ((oip_parse_elements(dims, MAX_RANK, &rank, CLEAVE_INT64, array, error) &&
             shape_make(shape, dims, rank, error)) ||
            FAIL_IN(error, "'shape'"));
}

static bool take_binary(Span *bytes, Reader *reader, const json_t *input, Error *error) {
    *bytes = (Span){reader->binary.data};
    if (!read_count(&bytes->size, input, "binary_data_size", error))
        return false;
    if (oip_member(input, "data"))
        return INVALID(error, "it has both 'data' and 'binary_data_size'");
    if (bytes->size > reader->binary.size)
        return INVALID(error, "'binary_data_size' is %zu, but the body has only %zu bytes left",
                       bytes->size, reader->binary.size);
    if (bytes->size > 0)
        reader->binary =
            (Span){(const uint8_t *)bytes->data + bytes->size, reader->binary.size - bytes->size};
    return true;
}

static bool read_binary_data(Tensor *tensor, Reader *reader, const json_t *input, Error *error) {
    Span bytes;
    if (!take_binary(&bytes, reader, input, error))
        return false;
    if (bytes.size != tensor_bytes(tensor))
        return INVALID(error, "'binary_data_size' is %zu, but %s %s takes %zu bytes", bytes.size,
                       oip_type_name(tensor->type), shape_text(&tensor->shape).text,
                       tensor_bytes(tensor));
    for (size_t i = 0; tensor->type == CLEAVE_BOOL && i < bytes.size; i++)
        if (((const uint8_t *)bytes.data)[i] > 1)
            return INVALID(error, "element %zu is neither 0 nor 1", i);
    tensor->data = (void *)bytes.data;
    if ((uintptr_t)bytes.data % type_size(tensor->type) == 0)
        return true;
    if (!(tensor->data = allocate(reader, bytes.size, 1, error)))
        return false;
    memcpy(tensor->data, bytes.data, bytes.size);
    return true;
}

static bool read_json_data(Tensor *tensor, Reader *reader, const json_t *input, Error *error) {
    Span array;
    if (!find_array(&array, reader, input, "data", error))
        return false;
    if (oip_is_binary_only(tensor->type))
        return UNSUPPORTED(error, "%s must be sent as binary data", oip_type_name(tensor->type));
    /* A shape alone reserves no memory: each element takes two bytes of the text. */
    size_t expected = shape_count(&tensor->shape), room = MIN(expected, array.size / 2), count;
    if (!(tensor->data = allocate(reader, room, type_size(tensor->type), error)) ||
        !oip_parse_elements(tensor->data, room, &count, tensor->type, array, error))
        return false;
    return count == expected ||
           INVALID(error, "the shape %s takes %zu elements, but 'data' has %zu",
                   shape_text(&tensor->shape).text, expected, count);
}

/* BYTES holds each element as its length and then its bytes. */
static bool read_file_bytes(Reader *reader, const json_t *input, const Shape *shape, Error *error) {
    uint32_t length = 0;
    Span bytes;
    if (shape_count(shape) != 1 || !oip_parameter(input, "binary_data_size"))
        return UNSUPPORTED(error, "BYTES must be one element, sent as binary data");
    if (!take_binary(&bytes, reader, input, error))
        return false;
    if (bytes.size > sizeof length)
        memcpy(&length, bytes.data, sizeof length);
    if (length == 0 || length != bytes.size - sizeof length)
        return INVALID(error, "the binary data must be a 4-byte length, and a file of that length");
    reader->request->image = (Span){(const uint8_t *)bytes.data + sizeof length, length};
    return true;
}

static bool read_tensor(Tensor *tensor, Reader *reader, const json_t *input, bool is_file,
                        Error *error) {
    const char *type = json_string_value(json_object_get(input, "datatype"));
    if (!type)
        return INVALID(error, "'datatype' must be a string");
    if (!check_parameters(input, error) || !read_shape(&tensor->shape, reader, input, error))
        return false;
    if (text_equal(type, "BYTES"))
        return is_file ? read_file_bytes(reader, input, &tensor->shape, error)
                       : UNSUPPORTED(error, "BYTES is only for 'image.file', in a model with an "
                                            "image recipe");
    if ((tensor->type = oip_type_from_name(type)) == CLEAVE_UNDEFINED)
        return INVALID(error, "the datatype '%s' is unknown", type);
    if (is_file && (tensor->type != CLEAVE_UINT8 || shape_count(&tensor->shape) == 0))
        return INVALID(error, "it must be a JPEG or PNG file, as BYTES or UINT8");
    if (!(oip_parameter(input, "binary_data_size") ? read_binary_data
                                                   : read_json_data)(tensor, reader, input, error))
        return false;
    if (is_file)
        reader->request->image = (Span){tensor->data, tensor_bytes(tensor)};
    return true;
}

static bool read_inputs(Reader *reader, Error *error) {
    OipRequest *request = reader->request;
    const Model *model = reader->model;
    const json_t *list = json_object_get(request->header, "inputs");
    size_t count = json_array_size(list);
    if (!json_is_array(list))
        return INVALID(error, "the request must be an object with an array 'inputs'");
    Tensor *tensors = allocate(reader, count, sizeof *tensors, error);
    if (!tensors || !(request->inputs = allocate(reader, count, sizeof *request->inputs, error)))
        return false;
    for (size_t i = 0; i < count; i++) {
        const json_t *input = json_array_get(list, i);
        const char *name = json_string_value(json_object_get(input, "name"));
        if (!name)
            return INVALID(error, "input %zu must be an object with a 'name'", i);
        bool is_file = model->image_file != NONE &&
                       text_equal(name, model->graph.values[model->image_file].name);
        if (is_file && count > 1)
            return INVALID(error, "'%s' must be the only input", name);
        if (!read_tensor(&tensors[i], reader, input, is_file, error))
            return FAIL_IN(error, "the input '%s'", name);
        if (!is_file)
            request->inputs[request->input_count++] = tensor_view(name, &tensors[i]);
    }
    return reader->binary.size == 0 ||
           INVALID(error, "the body has %zu bytes that no input claims", reader->binary.size);
}

size_t oip_output_count(const json_t *header, const Model *model) {
    size_t named = json_array_size(json_object_get(header, "outputs"));
    return named ? named : model->graph.outputs.count;
}

bool oip_output(OipOutput *output, const json_t *header, const Model *model, size_t index,
                Error *error) {
    const json_t *asked = json_array_get(json_object_get(header, "outputs"), index);
    *output = (OipOutput){id_list_at(model->graph.outputs, index)};
    if (!read_flag(&output->is_binary, header, "binary_data_output", error))
        return false;
    if (!asked)
        return true;
    const char *name = json_string_value(json_object_get(asked, "name"));
    if (!name)
        return INVALID(error, "output %zu must be an object with a 'name'", index);
    output->id = graph_find(&model->graph, name);
    if (id_list_index(model->graph.outputs, output->id) == NONE)
        return INVALID(error, "the model has no output '%s'", name);
    return (check_parameters(asked, error) &&
            read_flag(&output->is_binary, asked, "binary_data", error) &&
            read_count(&output->classes, asked, "classification", error)) ||
           FAIL_IN(error, "the output '%s'", name);
}

/* Asking for one output again and again would make a small request fill the memory. */
static bool check_outputs(const json_t *header, const Model *model, Error *error) {
    const json_t *list = oip_member(header, "outputs");
    if (list && !json_is_array(list))
        return INVALID(error, "'outputs' must be an array");
    for (size_t i = 0; i < oip_output_count(header, model); i++) {
        OipOutput output;
        if (!oip_output(&output, header, model, i, error))
            return false;
        const json_t *name = json_object_get(json_array_get(list, i), "name");
        for (size_t earlier = 0; name && earlier < i; earlier++)
            if (json_equal(name, json_object_get(json_array_get(list, earlier), "name")))
                return INVALID(error, "the output '%s' is asked for twice",
                               json_string_value(name));
    }
    return true;
}

bool oip_read_request(OipRequest *request, const Model *model, Span body, const char *json_length,
                      const char *encoding, size_t memory_limit, Error *error) {
    *request = (OipRequest){};
    Reader reader = {request, model, .memory_limit = memory_limit};
    size_t microseconds = 0;
    if (!decode(&reader, &body, encoding, error) || !divide(&reader, body, json_length, error) ||
        !(request->header =
              oip_parse_outline(reader.text, memory_limit - request->pool.bytes, error)) ||
        !check_parameters(request->header, error) ||
        !read_count(&microseconds, request->header, "timeout", error))
        return false;
    request->timeout_seconds = (double)microseconds / 1e6;
    const json_t *id = oip_member(request->header, "id");
    if (id && !json_is_string(id))
        return INVALID(error, "'id' must be a string");
    return check_outputs(request->header, model, error) && read_inputs(&reader, error);
}

void oip_request_free(OipRequest *request) {
    pool_free(&request->pool);
    json_decref(request->header);
    *request = (OipRequest){};
}
