/* Scaled dot-product attention, a block of queries at a time, so that the scores stay in the cache.
 */
#pragma once

#include "ops/arguments.h"

/* softmax(scale x Q K + mask) V, of the inputs Q, K, V and an optional mask, as engine/patterns.c
 * finds it: K comes transposed. With `guards`, a row of NaN becomes zeros. */
extern const Operator op_joined_attention;

/* Floats from one batch, head and position to the next, and from one feature to the next. */
typedef struct {
    const float *data;
    size_t batch, head, position, feature;
} Heads;

typedef enum { SHOW_PRODUCTS, SHOW_CAPPED, SHOW_MASKED, SHOW_WEIGHTS } ScoreStage;

typedef struct {
    Shape scores; /* batches, heads, queries, keys; the batches may be several axes, or none */
    size_t heads, heads_per_key, queries, keys, depth, value_depth;
    float scale, cap;
    int64_t most_before, most_after; /* keys that a query sees around its own position; or -1 */
    size_t masked_keys;              /* those that the mask covers; the rest are never seen */
    size_t past_keys;
    bool guards;
    ScoreStage shown_stage;

    /* Set for each run. */
    Heads q, k, v, output;
    Tensor mask, key_counts;
    float *shown; /* or null */
} Attention;

/* For a state that starts with an Attention. */
void attention_count_work(Layer *layer);
void attention_prepare(Layer *layer);
void attention_run(const Run *run, const Attention *attention);
