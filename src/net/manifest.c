#include "net/manifest.h"

/* Below this, a request of its own would cost more than the weight. */
enum { LARGEST_INLINE_WEIGHT = 1024 };

bool weight_digest(Digest *digest, const Value *weight, Error *error) {
    const char *rest = weight->location ? digest_read(digest, weight->location) : nullptr;
    return (rest && !*rest) ||
           INVALID(error, "the weight '%s' is not named by its digest", weight->name);
}

bool weight_adopt(Value *weight, Buffer *bytes, Error *error) {
    if (bytes->size != tensor_bytes(&weight->tensor))
        return INVALID(error, "the weight '%s' does not have its declared size", weight->name);
    weight->tensor.data = bytes->data;
    *bytes = (Buffer){};
    return true;
}

typedef struct {
    const Model *model;
    IdList weights;
    Digest *digests;
    ExternalPlace *places;
} Hashing;

static void hash_weight(const void *job, size_t task, size_t) {
    const Hashing *hashing = job;
    int id = hashing->weights.ids[task];
    const Value *weight = &hashing->model->graph.values[id];
    if (hashing->model->source.fetch && weight->location)
        digest_read(&hashing->digests[id], weight->location);
    else if (tensor_bytes(&weight->tensor) > LARGEST_INLINE_WEIGHT)
        hashing->digests[id] = digest_of(weight->tensor.data, tensor_bytes(&weight->tensor));
    else
        return;
    hashing->places[id].location = hashing->digests[id].text;
}

bool manifest_create(Manifest *manifest, const Model *model, Workers *workers, Error *error) {
    const Graph *graph = &model->graph;
    Pool *pool = &manifest->pool;
    Part whole;
    manifest->digests = POOL_NEW(pool, Digest, graph->value_count, error);
    ExternalPlace *places = manifest->places =
        POOL_NEW(pool, ExternalPlace, graph->value_count, error);
    if (!manifest->digests || !places ||
        !part_trace(&whole, graph, model_first_inputs(model), graph->outputs, pool, error))
        return false;
    workers_run(workers, hash_weight, &(Hashing){model, whole.weights, manifest->digests, places},
                whole.weights.count);

    if (!onnx_serialize(&(OnnxExport){graph, &whole}, places, &manifest->skeleton, error))
        return false;
    manifest->digest = digest_of(manifest->skeleton.data, manifest->skeleton.size);
    return true;
}

void manifest_free(Manifest *manifest) {
    buffer_free(&manifest->skeleton);
    pool_free(&manifest->pool);
    *manifest = (Manifest){};
}

bool manifest_write_network(Buffer *bytes, const Manifest *manifest, const Model *model,
                            Error *error) {
    const Graph *graph = &model->graph;
    Pool pool = {};
    Part network;
    bool ok = part_trace(&network, graph, graph->inputs, graph->outputs, &pool, error) &&
              onnx_serialize(
                  &(OnnxExport){graph, &network, nullptr, graph->properties, graph->property_count},
                  manifest->places, bytes, error);
    pool_free(&pool);
    return ok;
}
