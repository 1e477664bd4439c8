#include "edge/catalog.h"

/* A graph holds no weight above a kilobyte, so this is tens of thousands of layers. */
enum { MAX_GRAPH_BYTES = 32 << 20 };

static void drop_runners(Hosted *hosted, size_t kept) {
    for (Runner **runner = hosted->runners + kept; *runner; *runner++ = nullptr)
        runner_free(*runner);
}

static void unload(Hosted *hosted) {
    LIST_REMOVE(hosted, link);
    drop_runners(hosted, 0);
    cleave_model_free(hosted->model);
    pool_free(&hosted->pool);
    free(hosted);
}

void catalog_free(Catalog *catalog) {
    for (Hosted *hosted = LIST_FIRST(&catalog->models), *next; hosted; hosted = next) {
        next = LIST_NEXT(hosted, link);
        unload(hosted);
    }
    workers_free(catalog->workers);
}

Progress catalog_progress(const Catalog *catalog, const char *owner, const Digest *digest) {
    Published *published = repository_find_blob(catalog->repository, digest, &(Span){});
    repository_release(catalog->repository, published);
    return published ? (Progress){true} : blob_progress(&(Blob){catalog->store, owner, *digest});
}

static bool read_blob(const Hosted *hosted, const Digest *digest, size_t limit, Buffer *bytes,
                      Error *error) {
    Catalog *catalog = hosted->catalog;
    Span blob;
    Published *published = repository_find_blob(catalog->repository, digest, &blob);
    if (!published)
        return blob_read(&(Blob){catalog->store, hosted->owner, *digest}, limit, bytes, error);
    bool ok = memory_fits(0, blob.size, limit, error) &&
              buffer_append(bytes, blob.data, blob.size, error);
    repository_release(catalog->repository, published);
    return ok;
}

static bool fetch_weight(void *hosted, Value *weight, Error *error) {
    Digest digest;
    Buffer bytes = {};
    bool ok =
        weight_digest(&digest, weight, error) &&
        read_blob(hosted, &digest, ((Hosted *)hosted)->catalog->limits.bytes, &bytes, error) &&
        weight_adopt(weight, &bytes, error);
    buffer_free(&bytes);
    return ok;
}

bool hosted_lacks_weights(const Hosted *hosted, const Part *part) {
    Digest digest;
    Error ignored;
    for (size_t i = 0; *hosted->owner && i < part->weights.count; i++)
        if (weight_digest(&digest, &hosted->model->graph.values[part->weights.ids[i]], &ignored) &&
            !catalog_progress(hosted->catalog, hosted->owner, &digest).is_whole)
            return true;
    return false;
}

void hosted_keep_stored(Hosted *hosted) {
    Blob blob = {hosted->catalog->store, hosted->owner, hosted->digest};
    if (!*hosted->owner || hosted->store_bytes == blob.store->used)
        return;
    hosted->store_bytes = blob.store->used;
    blob_progress(&blob);
    const Graph *graph = &hosted->model->graph;
    Error ignored;
    for (size_t v = 0; v < graph->value_count; v++)
        if (graph->values[v].location && weight_digest(&blob.digest, &graph->values[v], &ignored))
            blob_progress(&blob);
}

static Hosted *bring_forward(Catalog *catalog, Hosted *hosted) {
    LIST_REMOVE(hosted, link);
    LIST_INSERT_HEAD(&catalog->models, hosted, link);
    return hosted;
}

const Hosted *catalog_pause(Catalog *catalog) {
    return catalog->paused = LIST_FIRST(&catalog->models);
}

void catalog_resume(Catalog *catalog) {
    bring_forward(catalog, catalog->paused);
    catalog->paused = nullptr;
}

static Hosted *add(Catalog *catalog, const char *owner, const Digest *digest, Error *error) {
    Hosted *hosted = memory_aligned(sizeof *hosted, error);
    if (!hosted)
        return nullptr;
    *hosted = (Hosted){catalog, .digest = *digest};
    catalog->has_grown = true;
    text_append(hosted->owner, sizeof hosted->owner, "%s", owner);
    LIST_INSERT_HEAD(&catalog->models, hosted, link);
    return hosted;
}

static Hosted *finish(Hosted *hosted, Error *error) {
    size_t count = hosted->model ? hosted->model->graph.value_count : 0;
    if (hosted->model && (hosted->values = POOL_NEW(&hosted->pool, Tensor, count, error)) &&
        (hosted->codecs = POOL_NEW(&hosted->pool, Codec, count, error)))
        return hosted;
    unload(hosted);
    return nullptr;
}

Hosted *catalog_published(Catalog *catalog, Published *published, Error *error) {
    Hosted *hosted;
    LIST_FOREACH(hosted, &catalog->models, link) {
        if (hosted->model == published->model)
            return bring_forward(catalog, hosted);
    }
    if (!(hosted = add(catalog, "", &published->manifest.digest, error)))
        return nullptr;
    model_hold(hosted->model = published->model);
    return finish(hosted, error);
}

static Hosted *find_among_published(Catalog *catalog, const Digest *digest, Error *error) {
    Published *published = repository_find_blob(catalog->repository, digest, &(Span){});
    Hosted *hosted = published && text_equal(published->manifest.digest.text, digest->text)
                         ? catalog_published(catalog, published, error)
                         : nullptr;
    repository_release(catalog->repository, published);
    return hosted;
}

Hosted *catalog_upload(Catalog *catalog, const char *owner, const Digest *digest, Error *error) {
    Hosted *hosted = find_among_published(catalog, digest, error);
    if (hosted)
        return hosted;
    LIST_FOREACH(hosted, &catalog->models, link) {
        if (text_equal(hosted->digest.text, digest->text) && text_equal(hosted->owner, owner))
            return bring_forward(catalog, hosted);
    }
    if (!(hosted = add(catalog, owner, digest, error)))
        return nullptr;
    Buffer bytes = {};
    if (read_blob(hosted, digest, MAX_GRAPH_BYTES, &bytes, error))
        hosted->model =
            model_parse((Span){bytes.data, bytes.size}, nullptr,
                        (WeightSource){fetch_weight, nullptr, hosted}, catalog->limits, error);
    buffer_free(&bytes);
    return finish(hosted, error);
}

Runner *hosted_runner(Hosted *hosted, IdList inputs, IdList outputs, Error *error) {
    size_t at = 0;
    Runner *runner;
    while ((runner = hosted->runners[at]) &&
           !(id_list_equal(runner_part(runner)->inputs, inputs) &&
             id_list_equal(runner_part(runner)->outputs, outputs)))
        at++;
    hosted->catalog->has_grown |= !runner;
    if (!runner &&
        !(runner = runner_create(hosted->model, hosted->catalog->workers, inputs, outputs, error)))
        return nullptr;
    if (at == MAX_HOSTED_PARTS)
        drop_runners(hosted, --at);
    memmove(hosted->runners + 1, hosted->runners, at * sizeof *hosted->runners);
    return hosted->runners[0] = runner;
}

static size_t own_bytes(const Hosted *hosted) {
    const Model *model = hosted->model;
    size_t bytes = hosted->pool.bytes + model->graph.pool.bytes +
                   model->graph.value_storage.capacity + model->packed.pool.bytes;
    for (size_t v = 0; v < model->graph.value_count; v++)
        bytes +=
            model->graph.values[v].tensor.data ? tensor_bytes(&model->graph.values[v].tensor) : 0;
    return *hosted->owner ? bytes : 0;
}

/* The latest model and part always stay. */
void catalog_trim(Catalog *catalog) {
    size_t bytes = 0, count = 0;
    catalog->has_grown = false;
    for (Hosted *hosted = LIST_FIRST(&catalog->models), *next; hosted; hosted = next) {
        next = LIST_NEXT(hosted, link);
        if (hosted == catalog->paused)
            continue;
        bool is_orphan = !*hosted->owner && !model_is_shared(hosted->model);
        size_t with_it = bytes + own_bytes(hosted), kept = 0;
        if (count > 0 &&
            (is_orphan || with_it > catalog->kept_bytes || count >= MAX_HOSTED_MODELS)) {
            unload(hosted);
            continue;
        }
        for (bytes = with_it; hosted->runners[kept]; bytes += runner_bytes(hosted->runners[kept++]))
            if (count + kept > 0 &&
                bytes + runner_bytes(hosted->runners[kept]) > catalog->kept_bytes)
                break;
        drop_runners(hosted, kept);
        count++;
    }
}
