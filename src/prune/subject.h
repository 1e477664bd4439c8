/* The model that is being pruned, beside its original, and the layers that can be pruned. */
#pragma once

#include "engine/runner.h"
#include "prune/mask.h"

typedef struct {
    int node, weight;
    int bias;            /* or NONE */
    bool is_transposed;  /* the file has a column for each output */
    bool reads_columns;  /* so has what the node gets, after any Transpose */
    bool owns_bias;      /* no other node reads it */
    bool can_refit;      /* its output is its weights times its input, and they are its alone */
    bool keeps_function; /* it is fitted on the dense model's inputs, and makes up for no others */
    WeightMatrix shape;  /* without data */
    size_t groups;
    double first_sparsity;

    float *input_means; /* for each group and column; null until training needs them */
} Prunable;

/* Where the file has a row's weight `k`. */
static inline size_t prunable_index(const Prunable *layer, size_t row, size_t k) {
    return layer->is_transposed ? k * layer->shape.rows + row
                                : row * matrix_depth(layer->shape) + k;
}

/* What to do to one layer. */
typedef struct {
    double sparsity;
    Pattern pattern;
} Dose;

/* Shell patterns, for the name of a node, of its weight or of its output. */
typedef struct {
    const char *const *items;
    size_t count;
} NamePatterns;

typedef struct {
    Model *dense, *sparse; /* the same file, loaded twice */
    Workers *workers;
    Pool pool;
    Part network; /* without image layers */
    Prunable *layers;
    size_t layer_count, weight_count;
    size_t unprunable_count; /* of layers whose weights are quantised, computed or in batches */
    Tensor *shapes;          /* for each value; the inputs' are those of a typical request */
    double macs;             /* of that request */
    Buffer matrix, scores;
} Subject;

/* Finds the Conv, Gemm and MatMul layers, but for the stem and depthwise ones. */
bool subject_start(Subject *subject, NamePatterns included, NamePatterns excluded, Error *error);
void subject_free(Subject *subject);

/* A float copy of a layer's weights in either model, valid until the next. */
bool subject_read(Subject *subject, const Model *model, const Prunable *layer, WeightMatrix *matrix,
                  Error *error);

/* These change the sparse model, which must have no runner meanwhile. */
void subject_write(const Subject *subject, const Prunable *layer, WeightMatrix matrix);
void subject_reset(const Subject *subject);
void subject_reset_layer(const Subject *subject, const Prunable *layer);

bool subject_mask_layer(Subject *subject, const Prunable *layer, Dose dose, Error *error);

/* Magnitude pruning of the sparse model, to `share` of each dose's sparsity. */
bool subject_mask(Subject *subject, const Dose *doses, double share, Error *error);

/* The same with one threshold for all layers. */
bool subject_mask_globally(Subject *subject, Dose dose, Error *error);

static inline ShortText subject_layer_text(const Subject *subject, const Prunable *layer) {
    return node_text(&subject->dense->graph, &subject->dense->graph.nodes[layer->node]);
}

double subject_layer_sparsity(const Model *model, const Prunable *layer);

/* Of the prunable weights. */
double subject_sparsity(const Subject *subject, const Model *model);

/* Copies all weights of the sparse model, and brings them back. */
bool subject_keep(const Subject *subject, Buffer *kept, Error *error);
void subject_restore(const Subject *subject, const Buffer *kept);
