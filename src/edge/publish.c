/* Loads one model for publishing. */
#include "edge/repository.h"

static size_t count_nonzeros(const Tensor *weight) {
    size_t count = 0, total = shape_count(&weight->shape);
    for (size_t i = 0; weight->type == CLEAVE_FLOAT32 && i < total; i++)
        count += ((const float *)weight->data)[i] != 0;
    return weight->type == CLEAVE_FLOAT32 ? count : total;
}

/* With the number of non-zeros in each weight, a device can plan before it has any. */
static bool describe(Published *published, Error *error) {
    const Graph *graph = &published->model->graph;
    json_t *nonzeros = json_object();
    bool ok = (published->value_of = json_object()) != nullptr;
    for (size_t v = 0; ok && v < graph->value_count; v++) {
        const char *digest = published->manifest.digests[v].text;
        ok = !*digest ||
             (json_object_set_new(published->value_of, digest, json_integer((json_int_t)v)) == 0 &&
              json_object_set_new(
                  nonzeros, digest,
                  json_integer((json_int_t)count_nonzeros(&graph->values[v].tensor))) == 0);
    }
    published->description =
        json_pack("{ss, ss, ss, sI, so}", "name", published->name.text, "version",
                  published->version.text, "network", published->network_digest.text, "bytes",
                  (json_int_t)published->network.size, "nonzeros", nonzeros);
    return (ok && published->description) || OUT_OF_MEMORY(error);
}

static bool connect_onward(Published *published, const cleave_server_options *options,
                           Error *error) {
    bool ok = (published->session =
                   cleave_session_create(published->model, options->threads, error)) != nullptr;
    for (size_t i = 0; ok && i < options->edge_count; i++)
        ok = cleave_session_connect(published->session, options->edges[i], options->edge_options,
                                    error);
    return ok;
}

bool published_load(Published *published, const char *path, const Repository *repository,
                    Error *error) {
    const cleave_server_options *options = repository->options;
    Model *model = published->model = cleave_model_load(path, nullptr, error);
    bool ok = model && manifest_create(&published->manifest, model, nullptr, error) &&
              manifest_write_network(&published->network, &published->manifest, model, error);
    if (ok) {
        model->name = published->name;
        model->limits = repository->limits;
        published->network_digest = digest_of(published->network.data, published->network.size);
    }
    if (ok && describe(published, error) &&
        (options->edge_count == 0 || connect_onward(published, options, error)))
        return true;
    published_unload(published);
    published->model = nullptr;
    return false;
}

void published_unload(Published *published) {
    if (!published->model)
        return;
    cleave_session_free(published->session);
    json_decref(published->description);
    json_decref(published->value_of);
    buffer_free(&published->network);
    manifest_free(&published->manifest);
    cleave_model_free(published->model);
}

uint64_t published_data_stamp(const Published *published, const char *path) {
    const Graph *graph = &published->model->graph;
    const char *last = "";
    uint64_t sum = 0;
    for (const Value *value = graph->values; value < graph->values + graph->value_count; value++) {
        Path file;
        Error ignored;
        if (!value->location || text_equal(value->location, last) ||
            !path_format(&file, &ignored, "%.*s%s", (int)(path_name(path) - path), path,
                         last = value->location))
            continue;
        FileStamp stamp = file_stamp(file.text);
        sum = 31 * sum + stamp.inode + stamp.size + 1000000007 * stamp.seconds + stamp.nanoseconds;
    }
    return sum;
}
