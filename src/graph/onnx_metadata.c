#include "graph/onnx_metadata.h"

#include "graph/onnx_file.h"
#include "onnx.pb-c.h"

static bool is_replaced(const char *key, const Property *properties, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (text_equal(properties[i].key, key))
            return true;
    return false;
}

static bool pack_changed(Buffer *bytes, Onnx__Envelope model, const Property *properties,
                         size_t count, Pool *pool, Error *error) {
    Onnx__Entry **entries = POOL_NEW(pool, Onnx__Entry *, model.n_metadata_props + count, error);
    Onnx__Entry *added = POOL_NEW(pool, Onnx__Entry, count, error);
    if (!entries || !added)
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < model.n_metadata_props; i++)
        if (!is_replaced(model.metadata_props[i]->key, properties, count))
            entries[kept++] = model.metadata_props[i];
    for (size_t i = 0; i < count; i++) {
        onnx__entry__init(entries[kept++] = &added[i]);
        added[i].key = (char *)properties[i].key;
        added[i].value = (char *)properties[i].value;
    }
    model.metadata_props = entries;
    model.n_metadata_props = kept;
    return buffer_resize(bytes, onnx__envelope__get_packed_size(&model), error) &&
           onnx__envelope__pack(&model, bytes->data) == bytes->size;
}

bool onnx_copy_with_metadata(const char *source, const char *target, const Property *properties,
                             size_t count, Error *error) {
    Buffer bytes = {};
    Pool pool = {};
    bool ok = onnx_file_read(source, &bytes, error);
    Onnx__Envelope *model = ok ? onnx__envelope__unpack(nullptr, bytes.size, bytes.data) : nullptr;
    ok = ok && (model || INVALID(error, "%s is not an ONNX model", source)) &&
         pack_changed(&bytes, *model, properties, count, &pool, error) &&
         onnx_file_write(target, &bytes, error);
    onnx__envelope__free_unpacked(model, nullptr);
    pool_free(&pool);
    buffer_free(&bytes);
    return ok;
}
