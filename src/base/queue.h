/* Bytes that are added at the back and taken from the front. */
#pragma once

#include <string.h>

#include "base/memory.h"

/* Zeroed, it is empty. Add to `bytes`, after queue_tidy; take by advancing `taken`. */
typedef struct {
    Buffer bytes;
    size_t taken;
} Queue;

static inline size_t queue_size(const Queue *queue) { return queue->bytes.size - queue->taken; }
static inline uint8_t *queue_front(const Queue *queue) { return queue->bytes.data + queue->taken; }
static inline void queue_clear(Queue *queue) { queue->taken = queue->bytes.size = 0; }

/* Reuses the room at the front, once that moves no more bytes than were taken. */
static inline void queue_tidy(Queue *queue) {
    size_t size = queue_size(queue);
    if (queue->taken == 0 || queue->taken < size)
        return;
    memmove(queue->bytes.data, queue_front(queue), size);
    queue->bytes.size = size;
    queue->taken = 0;
}

static inline bool queue_add(Queue *queue, const void *data, size_t size, Error *error) {
    queue_tidy(queue);
    return buffer_append(&queue->bytes, data, size, error);
}
