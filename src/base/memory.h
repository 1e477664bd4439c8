/* Memory: pools that free many blocks at once, and growable byte buffers. */
#pragma once

#include "base/error.h"

/* The most that one pool or buffer holds: 8 GiB, or 2 GiB on a 32-bit machine. */
#define MEMORY_LIMIT ((size_t)1 << (sizeof(size_t) > 4 ? 33 : 31))

/* Zeroed, both are empty and ready for use. */
typedef struct {
    uint8_t *data;
    size_t size, capacity;
} Buffer;

typedef struct {
    Buffer blocks;       /* of pointers */
    size_t bytes, limit; /* a limit of 0 is MEMORY_LIMIT */
} Pool;

/* Borrowed bytes. */
typedef struct {
    const void *data;
    size_t size;
} Span;

size_t spans_size(const Span *spans, size_t count);

/* Fails, naming the limit, if `more` on top of `held` is past it. 0 is MEMORY_LIMIT. */
bool memory_fits(size_t held, size_t more, size_t limit, Error *error);

/* Uninitialised, aligned to a cache line, and on huge pages if large. Release it with free(). */
void *memory_aligned(size_t bytes, Error *error);

/* Zeroed memory that lives until pool_free. Never null on success, even for no items. */
void *pool_array(Pool *pool, size_t count, size_t size, Error *error);
#define POOL_NEW(pool, Type, count, error) ((Type *)pool_array(pool, count, sizeof(Type), error))

/* As memory_aligned, but owned by the pool. */
void *pool_aligned(Pool *pool, size_t count, size_t size, Error *error);

/* An aligned copy, followed by a zero byte so that text stays terminated. */
void *pool_copy(Pool *pool, const void *data, size_t bytes, Error *error);
char *pool_text(Pool *pool, const char *text, Error *error);
void pool_free(Pool *pool);

/* Sets the size, keeping the contents. It allocates only to grow past the capacity. */
bool buffer_resize(Buffer *buffer, size_t size, Error *error);
bool buffer_append(Buffer *buffer, const void *data, size_t size, Error *error);
void buffer_free(Buffer *buffer);
