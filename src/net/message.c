#include "net/message.h"

#include "base/sizes.h"
#include "net/protocol.h"

typedef uint32_t HeaderLength;

json_t *names_json(const Graph *graph, IdList ids) {
    json_t *names = json_array();
    for (size_t i = 0; i < ids.count; i++)
        if (json_array_append_new(names, json_string(graph->values[ids.ids[i]].name)) != 0) {
            json_decref(names);
            return nullptr;
        }
    return names;
}

bool names_read(IdList *ids, const Graph *graph, const json_t *names, Pool *pool, Error *error) {
    if (!json_is_array(names))
        return INVALID(error, "the message lacks a list of tensor names");
    if (!id_list_create(ids, json_array_size(names), pool, error))
        return false;
    for (; ids->count < json_array_size(names); ids->count++) {
        const char *name = json_string_value(json_array_get(names, ids->count));
        if (!name || (ids->ids[ids->count] = graph_find(graph, name)) == NONE)
            return INVALID(error, "the model has no tensor '%s'", name ? name : "");
    }
    return true;
}

json_t *tensor_json(json_t *name, const Tensor *tensor) {
    json_t *dims = json_array();
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        json_array_append_new(dims, json_integer(tensor->shape.dims[axis]));
    return json_pack("{so, ss, so}", "name", name, "type", type_name(tensor->type), "shape", dims);
}

void message_free(Message *message) {
    coder_free(&message->coder);
    buffer_free(&message->header);
    buffer_free(&message->coded);
    buffer_free(&message->one_coded);
    buffer_free(&message->span_storage);
}

/* The span of a coded tensor has no data yet: the buffer that takes them all may still move. */
static json_t *add_tensor(Message *message, Span *span, Cargo cargo, int id, Error *error) {
    const Tensor *tensor = &cargo.values[id];
    Codec codec =
        cargo.codecs && codec_applies(cargo.codecs[id], tensor) ? cargo.codecs[id] : CODEC_RAW;
    Buffer *coded = &message->one_coded;
    if (codec != CODEC_RAW && (!codec_encode(coded, &message->coder, codec, tensor, error) ||
                               !buffer_append(&message->coded, coded->data, coded->size, error)))
        return nullptr;
    *span = codec == CODEC_RAW ? (Span){tensor->data, tensor_bytes(tensor)}
                               : (Span){nullptr, coded->size};
    json_t *description = tensor_json(json_string(cargo.graph->values[id].name), tensor);
    if (description &&
        (codec == CODEC_RAW ||
         json_object_update_new(description, json_pack("{ss, sI}", "codec", codec_name(codec),
                                                       "bytes", (json_int_t)coded->size)) == 0))
        return description;
    json_decref(description);
    (void)INVALID(error, "cannot write a message: a tensor's name is not UTF-8, or memory ran out");
    return nullptr;
}

static bool write_header(Buffer *bytes, const json_t *header, Error *error) {
    char *text = json_dumps(header, JSON_COMPACT | JSON_REAL_PRECISION(6));
    if (!text)
        return OUT_OF_MEMORY(error);
    HeaderLength length = (HeaderLength)strlen(text);
    bytes->size = 0;
    bool ok = buffer_append(bytes, &length, sizeof length, error) &&
              buffer_append(bytes, text, length, error);
    free(text);
    return ok;
}

static bool gather(Message *message, json_t *header, Cargo cargo, Error *error) {
    static const uint8_t PADDING[CACHE_LINE];
    json_t *list = json_array();
    if (json_object_set_new(header, "tensors", list) != 0)
        return INVALID(error,
                       "cannot write a message: a tensor's name is not UTF-8, or memory ran out");
    message->span_count = 1 + 2 * cargo.ids.count;
    message->coded.size = 0;
    if (!buffer_resize(&message->span_storage, message->span_count * sizeof(Span), error))
        return false;
    Span *spans = (Span *)message->span_storage.data;
    message->spans = spans;
    for (size_t i = 0; i < cargo.ids.count; i++) {
        json_t *description =
            add_tensor(message, &spans[2 + 2 * i], cargo, cargo.ids.ids[i], error);
        if (!description ||
            (json_array_append_new(list, description) != 0 && !OUT_OF_MEMORY(error)))
            return false;
    }
    if (!write_header(&message->header, header, error))
        return false;
    spans[0] = (Span){message->header.data, message->header.size};
    for (size_t i = 2, used = 0; i < message->span_count; i += 2) {
        spans[i - 1] = (Span){PADDING, round_up(spans[i - 2].size, CACHE_LINE) - spans[i - 2].size};
        if (!spans[i].data && spans[i].size > 0) {
            spans[i].data = message->coded.data + used;
            used += spans[i].size;
        }
    }
    return true;
}

bool message_gather(Message *message, json_t *header, Cargo cargo, Error *error) {
    bool ok = gather(message, header, cargo, error);
    json_decref(header);
    return ok;
}

size_t message_tensor_bytes(const Message *message, size_t index) {
    return message->spans[2 + 2 * index].size;
}

bool message_flatten(Buffer *body, const Message *message, Error *error) {
    body->size = 0;
    for (size_t i = 0; i < message->span_count; i++)
        if (!buffer_append(body, message->spans[i].data, message->spans[i].size, error))
            return false;
    return true;
}

bool message_write(Buffer *body, json_t *header, Error *error) {
    bool ok = write_header(body, header, error);
    json_decref(header);
    return ok;
}

static size_t header_length(const Buffer *body) {
    HeaderLength length;
    memcpy(&length, body->data, sizeof length);
    return length;
}

bool message_pad(Buffer *body, size_t bytes, Error *error) {
    bool ok = true;
    for (uint64_t added = 0, word = bytes; ok && added < bytes; added += sizeof word) {
        word = word * 6364136223846793005U + 1442695040888963407U;
        ok = buffer_append(body, &word, sizeof word, error);
    }
    return ok;
}

json_t *message_read_header(const Buffer *body, Error *error) {
    size_t start = sizeof(HeaderLength);
    json_t *header = nullptr;
    if (body->size >= start && header_length(body) <= MIN(body->size - start, MAX_HEADER_BYTES))
        header = json_loadb((const char *)body->data + start, header_length(body), 0, nullptr);
    if (json_is_object(header))
        return header;
    json_decref(header);
    (void)INVALID(error, "not a Cleave message");
    return nullptr;
}

static bool read_description(Tensor *tensor, json_t *description, const char *expected,
                             Error *error) {
    const char *name, *type;
    json_t *shape;
    if (json_unpack(description, "{ss, ss, so}", "name", &name, "type", &type, "shape", &shape) !=
            0 ||
        !text_equal(name, expected))
        return INVALID(error, "the message lacks the tensor '%s'", expected);
    int64_t dims[MAX_RANK];
    size_t rank = json_array_size(shape);
    for (size_t axis = 0; axis < MIN(rank, MAX_RANK); axis++) {
        const json_t *size = json_array_get(shape, axis);
        dims[axis] = json_is_integer(size) ? json_integer_value(size) : UNKNOWN;
    }
    tensor->type = type_from_name(type);
    if (tensor->type == CLEAVE_UNDEFINED)
        return INVALID(error, "the tensor '%s' has the unknown type '%s'", name, type);
    return shape_make(&tensor->shape, dims, rank, error) || FAIL_IN(error, "the tensor '%s'", name);
}

void unpacker_free(Unpacker *unpacker) {
    coder_free(&unpacker->coder);
    buffer_free(&unpacker->decoded);
}

static Codec codec_in(const json_t *description) {
    const char *name = json_string_value(json_object_get(description, "codec"));
    return name ? codec_from_name(name) : CODEC_RAW;
}

/* Sets the types and shapes, and makes room for the tensors that are coded. */
static bool read_descriptions(const json_t *list, Cargo cargo, Unpacker *unpacker, Error *error) {
    size_t bytes = 0;
    for (size_t i = 0; i < cargo.ids.count; i++) {
        Tensor *tensor = &cargo.values[cargo.ids.ids[i]];
        const char *name = cargo.graph->values[cargo.ids.ids[i]].name;
        Codec codec = codec_in(json_array_get(list, i));
        if (!read_description(tensor, json_array_get(list, i), name, error))
            return false;
        if (codec == CODEC_COUNT || !codec_applies(codec, tensor))
            return INVALID(
                error, "the tensor '%s' has a codec that is unknown, or not for its kind", name);
        bytes =
            add_sizes(bytes, codec == CODEC_RAW ? 0 : round_up(tensor_bytes(tensor), CACHE_LINE));
    }
    unpacker->decoded.size = 0;
    return bytes <= MAX_BODY_BYTES
               ? memory_fits(0, bytes, unpacker->limit, error) &&
                     buffer_resize(&unpacker->decoded, bytes, error)
               : FAIL(error, CLEAVE_ERROR_LIMIT, "a message decodes to at most %zu GiB",
                      MAX_BODY_BYTES >> 30);
}

bool message_read_cargo(const Buffer *body, const json_t *header, Cargo cargo, Unpacker *unpacker,
                        Error *error) {
    const json_t *list = json_object_get(header, "tensors");
    if (!read_descriptions(list, cargo, unpacker, error))
        return false;
    size_t end = sizeof(HeaderLength) + header_length(body), decoded = 0;
    for (size_t i = 0; i < cargo.ids.count; i++) {
        Tensor *tensor = &cargo.values[cargo.ids.ids[i]];
        const char *name = cargo.graph->values[cargo.ids.ids[i]].name;
        const json_t *description = json_array_get(list, i);
        Codec codec = codec_in(description);
        size_t begin = round_up(end, CACHE_LINE);
        end = add_sizes(begin, codec == CODEC_RAW ? tensor_bytes(tensor)
                                                  : (size_t)json_integer_value(
                                                        json_object_get(description, "bytes")));
        if (end > body->size)
            return INVALID(error, "the message ends inside the tensor '%s'", name);
        tensor->data = codec == CODEC_RAW ? body->data + begin : unpacker->decoded.data + decoded;
        if (codec == CODEC_RAW)
            continue;
        decoded += round_up(tensor_bytes(tensor), CACHE_LINE);
        if (!codec_decode(tensor, &unpacker->coder, codec, (Span){body->data + begin, end - begin},
                          error))
            return FAIL_IN(error, "the tensor '%s'", name);
    }
    return end == body->size || INVALID(error, "the message goes on after its tensors");
}
