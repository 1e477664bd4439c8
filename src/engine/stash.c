#include "engine/stash.h"

#include <stdlib.h>

#include "base/sizes.h"

enum { FEWEST_ELEMENTS = 1024, WORD_BITS = 32 };

/* Multiplying by a mask leaves many a -0. */
static bool is_nonzero(uint32_t float_bits) { return float_bits << 1 != 0; }

/* Null if it would save little. The loops do not branch, so the last word is a spare. */
static uint32_t *squeeze(const uint32_t *elements, size_t count, Pool *pool) {
    size_t nonzeros = 0, mask_words = divide_up(count, WORD_BITS);
    for (size_t i = 0; i < count; i++)
        nonzeros += is_nonzero(elements[i]);
    Error ignored;
    uint32_t *mask = nonzeros > count / 2
                         ? nullptr
                         : POOL_NEW(pool, uint32_t, mask_words + nonzeros + 1, &ignored);
    for (size_t i = 0, next = mask_words; mask && i < count; i++) {
        uint32_t is_kept = is_nonzero(elements[i]);
        mask[i / WORD_BITS] |= is_kept << i % WORD_BITS;
        mask[next] = elements[i];
        next += is_kept;
    }
    return mask;
}

static void expand(uint32_t *elements, size_t count, const uint32_t *mask) {
    for (size_t i = 0, next = divide_up(count, WORD_BITS); i < count; i++) {
        uint32_t is_kept = mask[i / WORD_BITS] >> i % WORD_BITS & 1;
        elements[i] = mask[next] * is_kept;
        next += is_kept;
    }
}

void stash_fill(Stash *stash, Graph *graph, const bool *kept) {
    Error ignored;
    stash->of_value = POOL_NEW(&stash->pool, uint32_t *, graph->value_count, &ignored);
    for (size_t v = 0; stash->of_value && v < graph->value_count; v++) {
        Tensor *weight = &graph->values[v].tensor;
        if (weight->data && !kept[v] && weight->type == CLEAVE_FLOAT32 &&
            shape_count(&weight->shape) >= FEWEST_ELEMENTS &&
            (stash->of_value[v] =
                 squeeze(weight->data, shape_count(&weight->shape), &stash->pool))) {
            free(weight->data);
            weight->data = nullptr;
        }
    }
}

bool stash_restore(Stash *stash, Graph *graph, Error *error) {
    for (size_t v = 0; stash->of_value && v < graph->value_count; v++) {
        Tensor *weight = &graph->values[v].tensor;
        if (!stash->of_value[v] || weight->data)
            continue;
        if (!(weight->data = memory_aligned(tensor_bytes(weight), error)))
            return false;
        expand(weight->data, shape_count(&weight->shape), stash->of_value[v]);
    }
    stash_free(stash);
    return true;
}

void stash_free(Stash *stash) {
    pool_free(&stash->pool);
    stash->of_value = nullptr;
}
