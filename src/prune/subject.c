#include "prune/subject.h"

#include "graph/number.h"

void subject_free(Subject *subject) {
    buffer_free(&subject->matrix);
    buffer_free(&subject->scores);
    pool_free(&subject->pool);
}

static WeightMatrix read_into(float *data, const Model *model, const Prunable *layer) {
    const Tensor *weight = &model->graph.values[layer->weight].tensor;
    WeightMatrix matrix = layer->shape;
    matrix.data = data;
    for (size_t row = 0; row < matrix.rows; row++)
        for (size_t k = 0; k < matrix_depth(matrix); k++) {
            size_t index = prunable_index(layer, row, k);
            *data++ = weight->type == CLEAVE_FLOAT32 ? ((const float *)weight->data)[index]
                                                     : (float)tensor_real(weight, index);
        }
    return matrix;
}

bool subject_read(Subject *subject, const Model *model, const Prunable *layer, WeightMatrix *matrix,
                  Error *error) {
    if (!buffer_resize(&subject->matrix, matrix_count(layer->shape) * sizeof(float), error))
        return false;
    *matrix = read_into((float *)subject->matrix.data, model, layer);
    return true;
}

void subject_write(const Subject *subject, const Prunable *layer, WeightMatrix matrix) {
    const Tensor *weight = &subject->sparse->graph.values[layer->weight].tensor;
    const float *from = matrix.data;
    for (size_t row = 0; row < matrix.rows; row++)
        for (size_t k = 0; k < matrix_depth(matrix); k++, from++)
            if (weight->type == CLEAVE_FLOAT32)
                ((float *)weight->data)[prunable_index(layer, row, k)] = *from;
            else
                tensor_set_real(weight, prunable_index(layer, row, k), *from);
    model_forget_packs(subject->sparse);
}

static void reset_value(const Subject *subject, int id) {
    const Value *from = &subject->dense->graph.values[id];
    if (from->is_weight && from->tensor.data)
        memcpy(subject->sparse->graph.values[id].tensor.data, from->tensor.data,
               tensor_bytes(&from->tensor));
}

void subject_reset(const Subject *subject) {
    for (size_t v = 0; v < subject->dense->graph.value_count; v++)
        reset_value(subject, (int)v);
    model_forget_packs(subject->sparse);
}

void subject_reset_layer(const Subject *subject, const Prunable *layer) {
    reset_value(subject, layer->weight);
    if (layer->bias != NONE)
        reset_value(subject, layer->bias);
    model_forget_packs(subject->sparse);
}

bool subject_mask_layer(Subject *subject, const Prunable *layer, Dose dose, Error *error) {
    WeightMatrix matrix;
    if (!subject_read(subject, subject->sparse, layer, &matrix, error) ||
        !mask_smallest(&matrix, 1, dose.pattern, dose.sparsity, &subject->scores, error))
        return false;
    subject_write(subject, layer, matrix);
    return true;
}

bool subject_mask(Subject *subject, const Dose *doses, double share, Error *error) {
    for (size_t l = 0; l < subject->layer_count; l++)
        if (!subject_mask_layer(subject, &subject->layers[l],
                                (Dose){share * doses[l].sparsity, doses[l].pattern}, error))
            return false;
    return true;
}

bool subject_mask_globally(Subject *subject, Dose dose, Error *error) {
    Pool pool = {};
    size_t count = subject->layer_count;
    WeightMatrix *matrices = POOL_NEW(&pool, WeightMatrix, count, error);
    float *data =
        matrices ? pool_aligned(&pool, subject->weight_count, sizeof(float), error) : nullptr;
    for (size_t l = 0, first = 0; data && l < count; first += matrix_count(matrices[l++]))
        matrices[l] = read_into(data + first, subject->sparse, &subject->layers[l]);
    bool ok = data &&
              mask_smallest(matrices, count, dose.pattern, dose.sparsity, &subject->scores, error);
    for (size_t l = 0; ok && l < count; l++)
        subject_write(subject, &subject->layers[l], matrices[l]);
    pool_free(&pool);
    return ok;
}

static size_t count_zeros(const Model *model, const Prunable *layer) {
    const Tensor *weight = &model->graph.values[layer->weight].tensor;
    WeightMatrix matrix = layer->shape;
    matrix.data = weight->data;
    if (weight->type == CLEAVE_FLOAT32)
        return matrix_zeros(matrix);
    size_t zeros = 0;
    for (size_t i = 0; i < matrix_count(matrix); i++)
        zeros += tensor_real(weight, i) == 0;
    return zeros;
}

double subject_layer_sparsity(const Model *model, const Prunable *layer) {
    return (double)count_zeros(model, layer) / (double)matrix_count(layer->shape);
}

double subject_sparsity(const Subject *subject, const Model *model) {
    size_t zeros = 0;
    for (size_t l = 0; l < subject->layer_count; l++)
        zeros += count_zeros(model, &subject->layers[l]);
    return (double)zeros / (double)subject->weight_count;
}

bool subject_keep(const Subject *subject, Buffer *kept, Error *error) {
    const Graph *graph = &subject->sparse->graph;
    kept->size = 0;
    for (const Value *value = graph->values; value < graph->values + graph->value_count; value++)
        if (value->is_weight && value->tensor.data &&
            !buffer_append(kept, value->tensor.data, tensor_bytes(&value->tensor), error))
            return false;
    return true;
}

void subject_restore(const Subject *subject, const Buffer *kept) {
    const Graph *graph = &subject->sparse->graph;
    const uint8_t *from = kept->data;
    for (const Value *value = graph->values; value < graph->values + graph->value_count; value++)
        if (value->is_weight && value->tensor.data) {
            memcpy(value->tensor.data, from, tensor_bytes(&value->tensor));
            from += tensor_bytes(&value->tensor);
        }
    model_forget_packs(subject->sparse);
}
