/* The steps of a part in training, in the order of the forward pass. It is made in three passes:
 * shapes, then steps, then the gradients' memory. */
#pragma once

#include "graph/part.h"
#include "train/backprop.h"
#include "train/gradient.h"

/* How a value lies in memory: in one layout, and in the other too once a reader needs that. */
typedef struct {
    Store *store, *turned;
    Layout layout;
} Slot;

struct Tape {
    const Graph *graph;
    Pool *pool;
    Workspace space;
    Part part;
    Tensor *tensors; /* for each value; with data if it does not depend on the input */
    Slot *slots;     /* for each value */
    Layer *layers;   /* for each node of the graph */
    Step *steps;
    size_t step_count;
    Store *input, **outputs, **parameters;
    size_t parameter_count;
    Store **statistics; /* the running means and variances of batch normalisation */
    size_t statistic_count;
};

/* Infers the shapes for a batch, and computes what depends on shapes and constants alone. */
bool tape_infer(Tape *tape, const BackpropSetup *setup, Error *error);

/* Fuses layers, chooses layouts, and allocates the values. */
bool tape_record(Tape *tape, bool input_has_gradients, Error *error);

/* Gives every step its sinks. Gradients that are no longer needed hand their memory on. */
bool tape_connect(Tape *tape, Error *error);

/* Dropout is the identity, whether or not it also gives a mask. */
static inline bool layer_is_view_in_training(const Layer *layer) {
    return layer->is_view || text_equal(layer->node->type, "Dropout");
}
