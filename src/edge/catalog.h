/* The models that a server has loaded from its store, and the parts of them that it runs. One
 * thread uses it at a time. */
#pragma once

#include <jansson.h>

#include "base/recent.h"
#include "edge/store.h"
#include "engine/runner.h"
#include "net/codec.h"

typedef struct {
    Store store;
    Workers *workers;
    Recent models;
} Catalog;

typedef struct {
    Digest digest;
    Model *model;
    Tensor *values;
    Codec *codecs; /* for each value, in the reply at hand */
    Recent runners;
} Hosted;

void catalog_free(Catalog *catalog);

/* What these return is valid until they are next called. */
Hosted *catalog_model(Catalog *catalog, const Digest *digest, Error *error);
Runner *catalog_runner(Catalog *catalog, Hosted *hosted, const json_t *request, Error *error);

/* The digests of the part's weights that the store lacks. */
json_t *catalog_missing(const Catalog *catalog, const Hosted *hosted, const Part *part);
