#include "net/message.h"

#include "base/sizes.h"
#include "net/protocol.h"

typedef uint32_t HeaderLength;

json_t *names_json(const Graph *graph, IdList ids) {
    json_t *names = json_array();
    for (size_t i = 0; i < ids.count; i++)
        if (json_array_append_new(names, json_string(graph->values[ids.ids[i]].name)) != 0) {
            json_decref(names);
            return NULL;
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

static bool write_header(Buffer *body, json_t *header, Cargo cargo, Error *error) {
    json_t *list = json_array();
    bool ok = json_object_set_new(header, "tensors", list) == 0;
    for (size_t i = 0; ok && i < cargo.ids.count; i++) {
        int id = cargo.ids.ids[i];
        ok = json_array_append_new(list, tensor_json(json_string(cargo.graph->values[id].name),
                                                     &cargo.values[id])) == 0;
    }
    char *text = ok ? json_dumps(header, JSON_COMPACT) : NULL;
    if (!text)
        return INVALID(error,
                       "cannot write a message: a tensor's name is not UTF-8, or memory ran out");
    HeaderLength length = (HeaderLength)strlen(text);
    body->size = 0;
    ok = buffer_append(body, &length, sizeof length, error) &&
         buffer_append(body, text, length, error);
    free(text);
    return ok;
}

void message_free(Message *message) {
    buffer_free(&message->header);
    buffer_free(&message->span_storage);
}

bool message_gather(Message *message, json_t *header, Cargo cargo, Error *error) {
    static const uint8_t PADDING[CACHE_LINE];
    size_t count = 1 + 2 * cargo.ids.count;
    bool ok = write_header(&message->header, header, cargo, error) &&
              buffer_resize(&message->span_storage, count * sizeof(Span), error);
    json_decref(header);
    if (!ok)
        return false;
    Span *span = (Span *)message->span_storage.data;
    message->spans = span;
    message->span_count = count;
    *span = (Span){message->header.data, message->header.size};
    for (size_t i = 0; i < cargo.ids.count; i++, span += 2) {
        const Tensor *tensor = &cargo.values[cargo.ids.ids[i]];
        span[1] = (Span){PADDING, round_up(span->size, CACHE_LINE) - span->size};
        span[2] = (Span){tensor->data, tensor_bytes(tensor)};
    }
    return true;
}

bool message_write(Buffer *body, json_t *header, Cargo cargo, Error *error) {
    Message message = {0};
    bool ok = message_gather(&message, header, cargo, error);
    body->size = 0;
    for (size_t i = 0; ok && i < message.span_count; i++)
        ok = buffer_append(body, message.spans[i].data, message.spans[i].size, error);
    message_free(&message);
    return ok;
}

static size_t header_length(const Buffer *body) {
    HeaderLength length;
    memcpy(&length, body->data, sizeof length);
    return length;
}

json_t *message_read_header(const Buffer *body, Error *error) {
    size_t start = sizeof(HeaderLength);
    json_t *header = NULL;
    if (body->size >= start && header_length(body) <= MIN(body->size - start, MAX_HEADER_BYTES))
        header = json_loadb((const char *)body->data + start, header_length(body), 0, NULL);
    if (json_is_object(header))
        return header;
    json_decref(header);
    (void)INVALID(error, "not a Cleave message");
    return NULL;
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

bool message_read_cargo(const Buffer *body, const json_t *header, Cargo cargo, Error *error) {
    const json_t *list = json_object_get(header, "tensors");
    size_t end = sizeof(HeaderLength) + header_length(body);
    for (size_t i = 0; i < cargo.ids.count; i++) {
        Tensor *tensor = &cargo.values[cargo.ids.ids[i]];
        const char *name = cargo.graph->values[cargo.ids.ids[i]].name;
        if (!read_description(tensor, json_array_get(list, i), name, error))
            return false;
        size_t begin = round_up(end, CACHE_LINE);
        end = add_sizes(begin, tensor_bytes(tensor));
        if (end > body->size)
            return INVALID(error, "the message ends inside the tensor '%s'", name);
        tensor->data = body->data + begin;
    }
    return end == body->size || INVALID(error, "the message goes on after its tensors");
}
