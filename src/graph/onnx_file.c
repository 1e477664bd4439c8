#include "graph/onnx_file.h"

#include <strings.h>
#include <zstd.h>

#include "base/file.h"
#include "base/sizes.h"
#include "base/text.h"

/* On pruned weights, level 3 is worse than 1, and 9 saves 3% in ten times as long. */
enum { COMPRESSION_LEVEL = 1, LARGEST_WINDOW_LOG = 30 };

static const char *find_suffix(const char *name, const char *suffix) {
    size_t length = strlen(name), wanted = strlen(suffix);
    const char *end = name + length - MIN(wanted, length);
    return strcasecmp(end, suffix) == 0 ? end : nullptr;
}

const char *onnx_extension(const char *name) {
    const char *plain = find_suffix(name, ".onnx");
    return plain ? plain : find_suffix(name, ".onnx.zst");
}

bool onnx_name_is_compressed(const char *name) { return find_suffix(name, ".zst") != nullptr; }

static bool is_compressed(const Buffer *bytes) {
    uint32_t magic = 0;
    memcpy(&magic, bytes->data, MIN(bytes->size, sizeof magic));
    return magic == ZSTD_MAGICNUMBER ||
           (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

/* A stream declares no size, and more frames may follow the first: so the buffer may grow. */
static bool read_frames(ZSTD_DCtx *context, const Buffer *file, Buffer *bytes, Error *error) {
    unsigned long long room = ZSTD_getFrameContentSize(file->data, file->size);
    if (room == ZSTD_CONTENTSIZE_UNKNOWN || room == ZSTD_CONTENTSIZE_ERROR)
        room = file->size;
    ZSTD_inBuffer in = {file->data, file->size};
    ZSTD_outBuffer out = {};
    while (room <= MAX_MODEL_BYTES) {
        if (!buffer_resize(bytes, (size_t)room + 1, error))
            return false;
        out = (ZSTD_outBuffer){bytes->data, bytes->size, out.pos};
        size_t missing = ZSTD_decompressStream(context, &out, &in);
        if (ZSTD_isError(missing))
            return INVALID(error, "the compressed file is damaged: %s", ZSTD_getErrorName(missing));
        bytes->size = out.pos;
        if (out.pos == out.size)
            room = MAX(out.pos, MIN(2 * room, MAX_MODEL_BYTES));
        if (in.pos == in.size && room <= MAX_MODEL_BYTES && (!missing || out.pos < out.size))
            return !missing || INVALID(error, "the compressed file is truncated");
    }
    return FAIL(error, CLEAVE_ERROR_LIMIT, "unpacks to more than the limit of %s",
                bytes_text(MAX_MODEL_BYTES).text);
}

static bool decompress(Buffer *bytes, Error *error) {
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        return OUT_OF_MEMORY(error);
    ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, LARGEST_WINDOW_LOG);
    Buffer file = *bytes;
    *bytes = (Buffer){};
    bool ok = read_frames(context, &file, bytes, error);
    buffer_free(&file);
    ZSTD_freeDCtx(context);
    return ok;
}

bool onnx_file_read(const char *path, Buffer *bytes, Error *error) {
    return file_read(path, MAX_MODEL_BYTES, bytes, error) &&
           (!is_compressed(bytes) || decompress(bytes, error) || FAIL_IN(error, "%s", path));
}

static bool compress(Buffer *bytes, Error *error) {
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        return OUT_OF_MEMORY(error);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    /* Damage among the weights would otherwise go unnoticed. */
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    Buffer plain = *bytes;
    *bytes = (Buffer){};
    bool ok = buffer_resize(bytes, ZSTD_compressBound(plain.size), error);
    if (ok) {
        size_t size = ZSTD_compress2(context, bytes->data, bytes->size, plain.data, plain.size);
        ok = ZSTD_isError(size) ? OUT_OF_MEMORY(error) : buffer_resize(bytes, size, error);
    }
    buffer_free(&plain);
    ZSTD_freeCCtx(context);
    return ok;
}

bool onnx_file_write(const char *path, Buffer *bytes, Error *error) {
    return (!onnx_name_is_compressed(path) || compress(bytes, error)) &&
           file_write(path, bytes->data, bytes->size, error);
}
