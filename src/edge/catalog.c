#include "edge/catalog.h"

#include "net/message.h"

static void free_runner(void *runner) { runner_free(runner); }

static void free_hosted(void *item) {
    Hosted *hosted = item;
    recent_free(&hosted->runners, free_runner);
    cleave_model_free(hosted->model);
    free(hosted);
}

void catalog_free(Catalog *catalog) {
    recent_free(&catalog->models, free_hosted);
    workers_free(catalog->workers);
}

/* In an uploaded model, a weight's location is its digest. It can name no other file. */
static bool read_location(Digest *digest, const Value *weight) {
    const char *rest = weight->location ? digest_read(digest, weight->location) : NULL;
    return rest && !*rest;
}

static bool fetch_weight(void *store, Value *weight, Error *error) {
    Digest digest;
    Buffer data = {0};
    if (!read_location(&digest, weight))
        return INVALID(error, "the weight '%s' is not named by its digest", weight->name);
    if (store_get(store, &digest, &data, error) &&
        (data.size == tensor_bytes(&weight->tensor) ||
         INVALID(error, "the weight '%s' does not have its declared size", weight->name))) {
        weight->tensor.data = data.data;
        return true;
    }
    buffer_free(&data);
    return false;
}

static bool load_model(Hosted *hosted, Store *store, Error *error) {
    Buffer bytes = {0};
    if (store_get(store, &hosted->digest, &bytes, error))
        hosted->model = model_parse(bytes.data, bytes.size, fetch_weight, store, error);
    buffer_free(&bytes);
    Graph *graph = hosted->model ? &hosted->model->graph : NULL;
    return graph && (hosted->values = POOL_NEW(&graph->pool, Tensor, graph->value_count, error)) &&
           (hosted->codecs = POOL_NEW(&graph->pool, Codec, graph->value_count, error));
}

static bool has_digest(const void *hosted, const void *digest) {
    return text_equal(((const Hosted *)hosted)->digest.text, ((const Digest *)digest)->text);
}

Hosted *catalog_model(Catalog *catalog, const Digest *digest, Error *error) {
    Hosted *hosted = recent_find(&catalog->models, has_digest, digest);
    if (hosted || !(hosted = memory_aligned(sizeof *hosted, error)))
        return hosted;
    *hosted = (Hosted){.digest = *digest};
    if (!load_model(hosted, &catalog->store, error)) {
        free_hosted(hosted);
        return NULL;
    }
    recent_add(&catalog->models, hosted, free_hosted);
    return hosted;
}

static bool runs_part(const void *runner, const void *key) {
    const Part *has = runner_part(runner), *wanted = key;
    return id_list_equal(has->inputs, wanted->inputs) &&
           id_list_equal(has->outputs, wanted->outputs);
}

Runner *catalog_runner(Catalog *catalog, Hosted *hosted, const json_t *request, Error *error) {
    const Graph *graph = &hosted->model->graph;
    Pool pool = {0};
    Part wanted;
    Runner *runner = NULL;
    if (names_read(&wanted.inputs, graph, json_object_get(request, "inputs"), &pool, error) &&
        names_read(&wanted.outputs, graph, json_object_get(request, "outputs"), &pool, error) &&
        !(runner = recent_find(&hosted->runners, runs_part, &wanted)) &&
        (runner =
             runner_create(hosted->model, catalog->workers, wanted.inputs, wanted.outputs, error)))
        recent_add(&hosted->runners, runner, free_runner);
    pool_free(&pool);
    return runner;
}

json_t *catalog_missing(const Catalog *catalog, const Hosted *hosted, const Part *part) {
    json_t *missing = json_array();
    for (size_t i = 0; i < part->weights.count; i++) {
        Digest digest;
        if (read_location(&digest, &hosted->model->graph.values[part->weights.ids[i]]) &&
            !store_has(&catalog->store, &digest))
            json_array_append_new(missing, json_string(digest.text));
    }
    return missing;
}
