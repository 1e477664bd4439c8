/* Each layer's predicted time, for one model, one shape of input and one machine. */
#pragma once

#include "predict/profile.h"

typedef struct {
    Pool pool;
    const Model *model;
    const Profile *profile;
    const Part *whole;
    Part network; /* the whole without its image layers */
    Program *program;
    Setting setting;
    Tensor *tensors;      /* for each value: its type and shape */
    double *seconds;      /* for each node; a fused step's go to its first node */
    size_t *weight_bytes; /* for each node */
} Forecast;

/* `values` has the whole's inputs. What it is given must outlive it. Free it even on failure. */
bool forecast_create(Forecast *forecast, const Model *model, const Part *whole,
                     const Tensor *values, const Profile *profile, size_t threads,
                     SystemState state, Error *error);
void forecast_free(Forecast *forecast);

double forecast_step(const Forecast *forecast, const Step *step);

void forecast_set_state(Forecast *forecast, SystemState state);

/* Follows a stream's images, which differ: moves the image layers' times and sizes by `weight` of
 * the way to this one's. */
bool forecast_follow_image(Forecast *forecast, const Tensor *file, double weight, Error *error);

/* Sets the tensors that the image layers would make of the file in `values`, without their data. */
bool image_layers_infer(const Model *model, Tensor *values, const Machine *machine, Layer *layers,
                        Pool *pool, Error *error);
enum { IMAGE_LAYER_COUNT = 3 };

static inline bool node_is_eager(const Graph *graph, int node) {
    return operator_find(&graph->nodes[node])->is_eager;
}
