#include "base/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/sizes.h"
#include "base/text.h"

enum { HUGE_PAGE = 2 << 20, SMALLEST_BUFFER = 256 };

size_t spans_size(const Span *spans, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += spans[i].size;
    return size;
}

bool memory_fits(size_t held, size_t more, size_t limit, Error *error) {
    limit = limit ? MIN(limit, MEMORY_LIMIT) : MEMORY_LIMIT;
    return add_sizes(held, more) <= limit ||
           FAIL(error, CLEAVE_ERROR_LIMIT, "needs more than the limit of %s of memory",
                bytes_text(limit).text);
}

void *memory_aligned(size_t bytes, Error *error) {
    if (!memory_fits(0, bytes, 0, error))
        return nullptr;
    bool huge = bytes >= HUGE_PAGE;
    void *block = nullptr;
    if (posix_memalign(&block, huge ? HUGE_PAGE : CACHE_LINE, MAX(bytes, 1)) != 0) {
        (void)OUT_OF_MEMORY(error);
        return nullptr;
    }
    /* Only advice: weights and activations overflow the TLB on small pages. */
    if (huge)
        madvise(block, bytes, MADV_HUGEPAGE);
    return block;
}

static void *adopt(Pool *pool, void *block, size_t bytes, Error *error) {
    if (!block || !buffer_append(&pool->blocks, &block, sizeof block, error)) {
        free(block);
        (void)OUT_OF_MEMORY(error);
        return nullptr;
    }
    pool->bytes += bytes;
    return block;
}

void *pool_array(Pool *pool, size_t count, size_t size, Error *error) {
    size_t bytes = multiply_sizes(count, size);
    if (!memory_fits(pool->bytes, bytes, pool->limit, error))
        return nullptr;
    return adopt(pool, calloc(MAX(bytes, 1), 1), bytes, error);
}

void *pool_aligned(Pool *pool, size_t count, size_t size, Error *error) {
    size_t bytes = multiply_sizes(count, size);
    if (!memory_fits(pool->bytes, bytes, pool->limit, error))
        return nullptr;
    return adopt(pool, memory_aligned(bytes, error), bytes, error);
}

void *pool_copy(Pool *pool, const void *data, size_t bytes, Error *error) {
    char *copy = pool_aligned(pool, bytes + 1, 1, error);
    if (!copy)
        return nullptr;
    if (bytes > 0)
        memcpy(copy, data, bytes);
    copy[bytes] = 0;
    return copy;
}

char *pool_text(Pool *pool, const char *text, Error *error) {
    return adopt(pool, strdup(text), 0, error);
}

void pool_free(Pool *pool) {
    void **blocks = (void **)pool->blocks.data;
    for (size_t i = 0; i < pool->blocks.size / sizeof *blocks; i++)
        free(blocks[i]);
    buffer_free(&pool->blocks);
    pool->bytes = 0;
}

bool buffer_resize(Buffer *buffer, size_t size, Error *error) {
    if (size > buffer->capacity || !buffer->data) {
        if (!memory_fits(0, size, 0, error))
            return false;
        size_t doubled = CLAMP(2 * buffer->capacity, (size_t)SMALLEST_BUFFER, MEMORY_LIMIT);
        size_t capacity = MAX(size, doubled);
        uint8_t *data = memory_aligned(capacity, error);
        if (!data)
            return false;
        if (buffer->data)
            memcpy(data, buffer->data, buffer->size);
        free(buffer->data);
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size = size;
    return true;
}

bool buffer_append(Buffer *buffer, const void *data, size_t size, Error *error) {
    size_t at = buffer->size;
    if (!memory_fits(at, size, 0, error) || !buffer_resize(buffer, at + size, error))
        return false;
    if (size > 0)
        memcpy(buffer->data + at, data, size);
    return true;
}

void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){};
}
