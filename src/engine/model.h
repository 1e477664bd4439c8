/* A loaded model: its graph, and what all of its programs share. */
#pragma once

#include <pthread.h>

#include "data/recipe.h"
#include "engine/pack_cache.h"
#include "engine/stash.h"
#include "graph/part.h"

#define LABELS_KEY "cleave.labels"

/* Supplies the weights that a model holds only the location of. */
typedef struct {
    bool (*fetch)(void *state, Value *weight, Error *error);
    void (*free)(void *state); /* or null */
    void *state;
} WeightSource;

/* For a model that is not trusted. 0 is no limit. */
typedef struct {
    size_t bytes;      /* of its loaded weights, of all packed weights, and of a program, each */
    double operations; /* in one request */
} ModelLimits;

typedef struct cleave_model {
    Graph graph;
    const Kernels *kernels;
    Kernels own_kernels; /* what that points to, once a precision is set */
    Recipe recipe;
    int image_file;       /* the value that takes an image's bytes, or NONE */
    Error recipe_problem; /* why it is NONE */
    const char **labels;
    size_t label_count;
    ShortText name;
    WeightSource source; /* or zeroed */
    ModelLimits limits;
    bool *is_fixed; /* for each value: it is computed from the weights alone, before any request */
    /* Or null. For each node, what to assume of its weights, so that planning fetches none. */
    Census *assumed_censuses;

    pthread_mutex_t lock; /* for the weights' data and all that follows */
    PackCache packed;
    Census *censuses;       /* for each node */
    bool *is_read_in_place; /* for each value: a program reads this weight as it is */
    size_t holders, weight_holders;
    bool may_compile_again; /* with no holder of the weights left, they are stashed, not dropped */
    bool has_stashed;       /* only once: a model whose shapes do change should not pay each time */
    Stash stash;
} Model;

/* From bytes that name no file: the source, which it takes over even on failure, supplies each
 * external weight when it is needed. */
Model *model_parse(Span bytes, const char *recipe, WeightSource source, ModelLimits limits,
                   Error *error);

/* Takes over a graph that was built in memory, even on failure. */
Model *model_adopt(Graph *graph, Error *error);

/* One label on each line. */
bool model_set_labels(Model *model, const char *text, Error *error);

/* The inputs of the whole network: an image file if it has a recipe. */
IdList model_first_inputs(const Model *model);

/* `values` has an entry for each of the graph's. */
bool model_bind_inputs(const Model *model, Tensor *values, const cleave_tensor *inputs,
                       size_t count, Error *error);
bool model_bind_image(const Model *model, Tensor *values, ImageFile file, Error *error);

/* A holder of the weights may still compile a program. Each hold ends with one of each release. */
void model_hold(Model *model);
void model_release_weights(Model *model);
void model_release(Model *model);

/* Instead of model_release_weights, for a holder that will compile again if shapes change. */
void model_set_weights_aside(Model *model);

/* Whether there is a hold besides the caller's. */
bool model_is_shared(Model *model);

/* What its weights take now: the packed ones, and the file's own. Those are dropped or stashed once
 * the caller has freed the model and each session has run. */
size_t model_weight_bytes(Model *model);

/* Between the two, the part's weights have their data. Call the second even if the first fails. */
bool model_lock_weights(Model *model, const Part *part, Error *error);
void model_unlock_weights(Model *model);

/* Call it after changing the weights' data, while the model has no program. */
void model_forget_packs(Model *model);

cleave_tensor tensor_view(const char *name, const Tensor *tensor);
