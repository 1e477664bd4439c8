#include "data/npy.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/sizes.h"

static const char SIGNATURE[] = "\x93NUMPY";
enum { SIGNATURE_BYTES = sizeof SIGNATURE - 1, LONGEST_HEADER = 1024 };

static const char *const TYPE_CODES[] = {
    [CLEAVE_FLOAT32] = "f4", [CLEAVE_UINT8] = "u1",  [CLEAVE_INT8] = "i1",
    [CLEAVE_UINT16] = "u2",  [CLEAVE_INT16] = "i2",  [CLEAVE_INT32] = "i4",
    [CLEAVE_INT64] = "i8",   [CLEAVE_BOOL] = "b1",   [CLEAVE_FLOAT16] = "f2",
    [CLEAVE_FLOAT64] = "f8", [CLEAVE_UINT32] = "u4", [CLEAVE_UINT64] = "u8",
};

bool npy_has_signature(const Buffer *file) {
    return file->size >= SIGNATURE_BYTES && memcmp(file->data, SIGNATURE, SIGNATURE_BYTES) == 0;
}

/* The header is a Python dictionary. Gives "" for a key that it lacks. */
static const char *value_of(const char *header, const char *key) {
    const char *found = strstr(header, key);
    if (!found)
        return "";
    found += strlen(key);
    return found + strspn(found, "'\": ");
}

static bool read_type(ElementType *type, const char *description, Error *error) {
    size_t length = strcspn(description, "'\"");
    for (size_t i = 0; length == 3 && i < COUNT_OF(TYPE_CODES); i++)
        if (TYPE_CODES[i] && strncmp(description + 1, TYPE_CODES[i], 2) == 0) {
            *type = (ElementType)i;
            return true;
        }
    return UNSUPPORTED(error, "holds the NumPy type '%.*s', not plain numbers", (int)length,
                       description);
}

static bool read_shape(Shape *shape, const char *text, Error *error) {
    int64_t dims[LONGEST_HEADER / 2];
    size_t rank = 0;
    bool is_tuple = *text == '(';
    for (char *end; is_tuple && rank < COUNT_OF(dims); text = end) {
        text += strspn(text, "(,L ");
        dims[rank] = strtoll(text, &end, 10);
        if (end == text)
            break;
        rank++;
    }
    return is_tuple && *text == ')' ? shape_make(shape, dims, rank, error)
                                    : INVALID(error, "its .npy header has no shape");
}

static void swap_bytes(uint8_t *data, size_t bytes, size_t size) {
    for (uint8_t *item = data; item < data + bytes; item += size)
        for (size_t i = 0; i < size / 2; i++) {
            uint8_t low = item[i];
            item[i] = item[size - 1 - i];
            item[size - 1 - i] = low;
        }
}

/* NumPy saves a transposed array with its first axis fastest. */
static bool make_row_major(const Tensor *tensor, Buffer *data, Error *error) {
    Buffer sorted = {};
    if (!buffer_resize(&sorted, data->size, error))
        return false;
    const Shape *shape = &tensor->shape;
    size_t size = type_size(tensor->type), count = shape_count(shape);
    for (size_t to = 0; to < count; to++) {
        size_t from = 0, rest = to;
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            from = from * (size_t)shape->dims[axis] + rest % (size_t)shape->dims[axis];
            rest /= (size_t)shape->dims[axis];
        }
        memcpy(sorted.data + to * size, data->data + from * size, size);
    }
    buffer_free(data);
    *data = sorted;
    return true;
}

bool npy_parse(Tensor *tensor, Buffer *file, Error *error) {
    uint32_t length = 0;
    if (!npy_has_signature(file) || file->size < SIGNATURE_BYTES + 2 + sizeof length)
        return INVALID(error, "not a .npy file, or a truncated one");
    size_t length_bytes = file->data[SIGNATURE_BYTES] == 1 ? 2 : 4;
    size_t start = SIGNATURE_BYTES + 2 + length_bytes;
    memcpy(&length, file->data + start - length_bytes, length_bytes);
    if (length > file->size - start)
        return INVALID(error, "truncated inside its .npy header");
    char header[LONGEST_HEADER] = "";
    memcpy(header, file->data + start, MIN(length, sizeof header - 1));
    const char *description = value_of(header, "descr");
    if (!read_type(&tensor->type, description, error) ||
        !read_shape(&tensor->shape, value_of(header, "shape"), error))
        return false;
    size_t stored = file->size - start - length, bytes = tensor_bytes(tensor);
    if (stored < bytes)
        return INVALID(error, "truncated: it holds %zu bytes, but %s %s takes %zu", stored,
                       type_name(tensor->type), shape_text(&tensor->shape).text, bytes);
    memmove(file->data, file->data + start + length, bytes);
    file->size = bytes;
    if (*description == '>')
        swap_bytes(file->data, bytes, type_size(tensor->type));
    if (*value_of(header, "fortran_order") == 'T' && !make_row_major(tensor, file, error))
        return false;
    tensor->data = file->data;
    return true;
}

bool npy_write(const char *path, const Tensor *tensor, Error *error) {
    if ((size_t)tensor->type >= COUNT_OF(TYPE_CODES) || !TYPE_CODES[tensor->type])
        return UNSUPPORTED(error, "a .npy file cannot hold %s", type_name(tensor->type));
    char header[LONGEST_HEADER] = "";
    text_append(header, sizeof header, "{'descr': '<%s', 'fortran_order': False, 'shape': (",
                TYPE_CODES[tensor->type]);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        text_append(header, sizeof header, "%" PRId64 ",", tensor->shape.dims[axis]);
    text_append(header, sizeof header, ")}");
    uint8_t preamble[SIGNATURE_BYTES + 4] = {[SIGNATURE_BYTES] = 1};
    uint16_t length =
        (uint16_t)(round_up(sizeof preamble + strlen(header) + 1, CACHE_LINE) - sizeof preamble);
    text_append(header, sizeof header, "%*s", (int)(length - strlen(header)), "\n");
    memcpy(preamble, SIGNATURE, SIGNATURE_BYTES);
    memcpy(preamble + SIGNATURE_BYTES + 2, &length, sizeof length);

    AtomicFile file;
    bool ok = atomic_file_open(&file, path, error) &&
              atomic_file_write(&file, preamble, sizeof preamble, error) &&
              atomic_file_write(&file, header, length, error) &&
              atomic_file_write(&file, tensor->data, tensor_bytes(tensor), error) &&
              atomic_file_commit(&file, error);
    atomic_file_close(&file);
    return ok;
}
