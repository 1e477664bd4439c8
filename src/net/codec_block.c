/* Blocks: a length in four bytes, and then a zstd frame or, at full length, the bytes as they are.
 */
#include <zstd.h>

#include "net/codec_parts.h"

enum { SAMPLE_BYTES = 2048 };

void coder_free(Coder *coder) {
    Buffer *buffers[] = {&coder->words,  &coder->planes, &coder->codes,
                         &coder->ranges, &coder->peaks,  &coder->turned};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    ZSTD_freeCCtx(coder->compressor);
    ZSTD_freeDCtx(coder->decompressor);
    *coder = (Coder){};
}

const uint8_t *coded_take(Span *coded, size_t size, Error *error) {
    const uint8_t *front = coded->data;
    if (size > coded->size) {
        (void)INVALID(error, "it ends too soon");
        return nullptr;
    }
    *coded = (Span){front + size, coded->size - size};
    return front;
}

/* Short matches in a tensor are chance. They take time, and more bits than Huffman codes do. */
static bool start_compressor(Coder *coder, Error *error) {
    if (coder->compressor)
        return true;
    if (!(coder->compressor = ZSTD_createCCtx()))
        return OUT_OF_MEMORY(error);
    ZSTD_CCtx_setParameter(coder->compressor, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(coder->compressor, ZSTD_c_minMatch, 7);
    ZSTD_CCtx_setParameter(coder->compressor, ZSTD_c_hashLog, 6);
    return true;
}

/* Gives `size` if it does not get smaller. `to` has room for ZSTD_compressBound(size). */
static size_t compress(uint8_t *to, Coder *coder, const uint8_t *bytes, size_t size) {
    size_t result = ZSTD_compress2(coder->compressor, to, ZSTD_compressBound(size), bytes, size);
    return ZSTD_isError(result) ? size : MIN(result, size);
}

static bool is_noise(uint8_t *spare, Coder *coder, const uint8_t *bytes, size_t size) {
    return size / 4 > SAMPLE_BYTES &&
           compress(spare, coder, bytes + size / 4, SAMPLE_BYTES) == SAMPLE_BYTES &&
           compress(spare, coder, bytes + size / 4 * 3, SAMPLE_BYTES) == SAMPLE_BYTES;
}

bool block_encode(Buffer *coded, Coder *coder, const uint8_t *bytes, size_t size, Error *error) {
    uint32_t length = (uint32_t)size;
    size_t start = coded->size + sizeof length;
    if (!start_compressor(coder, error) ||
        !buffer_resize(coded, start + ZSTD_compressBound(size), error))
        return false;
    uint8_t *body = coded->data + start;
    if (!is_noise(body, coder, bytes, size))
        length = (uint32_t)compress(body, coder, bytes, size);
    if (length == size)
        memcpy(body, bytes, size);
    memcpy(body - sizeof length, &length, sizeof length);
    coded->size = start + length;
    return true;
}

bool block_decode(uint8_t *bytes, size_t size, Coder *coder, Span *coded, Error *error) {
    uint32_t length;
    const uint8_t *head = coded_take(coded, sizeof length, error);
    if (!head)
        return false;
    memcpy(&length, head, sizeof length);
    const uint8_t *body = coded_take(coded, length, error);
    if (!body)
        return false;
    if (length == size) {
        memcpy(bytes, body, size);
        return true;
    }
    /* The library also reads its obsolete formats, whose decoders allocate as the frame says. */
    const uint32_t magic = ZSTD_MAGICNUMBER;
    if (length > size || length < sizeof magic || memcmp(body, &magic, sizeof magic) != 0)
        return INVALID(error, "a block is neither its %zu bytes nor a shorter zstd frame", size);
    if (!coder->decompressor && !(coder->decompressor = ZSTD_createDCtx()))
        return OUT_OF_MEMORY(error);
    return (ZSTD_findFrameCompressedSize(body, length) == length &&
            ZSTD_decompressDCtx(coder->decompressor, bytes, size, body, length) == size) ||
           INVALID(error, "a block does not expand to its %zu bytes", size);
}
