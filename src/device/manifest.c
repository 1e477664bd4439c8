#include "device/manifest.h"

#include "graph/onnx_write.h"

/* Below this, a request of its own would cost more than the weight. */
enum { LARGEST_INLINE_WEIGHT = 1024 };

typedef struct {
    const Graph *graph;
    IdList weights;
    Digest *digests;
    ExternalPlace *places;
} Hashing;

static void hash_weight(const void *job, size_t task, size_t thread) {
    (void)thread;
    const Hashing *hashing = job;
    int id = hashing->weights.ids[task];
    const Tensor *weight = &hashing->graph->values[id].tensor;
    if (tensor_bytes(weight) <= LARGEST_INLINE_WEIGHT)
        return;
    hashing->digests[id] = digest_of(weight->data, tensor_bytes(weight));
    hashing->places[id].location = hashing->digests[id].text;
}

bool manifest_create(Manifest *manifest, const Model *model, Workers *workers, Error *error) {
    const Graph *graph = &model->graph;
    Pool *pool = &manifest->pool;
    Part whole;
    manifest->digests = POOL_NEW(pool, Digest, graph->value_count, error);
    ExternalPlace *places = POOL_NEW(pool, ExternalPlace, graph->value_count, error);
    if (!manifest->digests || !places ||
        !part_trace(&whole, graph, model_first_inputs(model), graph->outputs, pool, error))
        return false;
    workers_run(workers, hash_weight, &(Hashing){graph, whole.weights, manifest->digests, places},
                whole.weights.count);

    if (!onnx_serialize(&(OnnxExport){graph, &whole}, places, &manifest->skeleton, error))
        return false;
    manifest->digest = digest_of(manifest->skeleton.data, manifest->skeleton.size);
    return true;
}

void manifest_free(Manifest *manifest) {
    buffer_free(&manifest->skeleton);
    pool_free(&manifest->pool);
    *manifest = (Manifest){0};
}
