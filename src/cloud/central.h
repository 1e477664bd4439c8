/* Training the whole network in the cloud. */
#pragma once

#include "cloud/archive.h"

typedef struct {
    Database *database;
    const uint64_t *tables; /* for each node: the series to train on, or 0 for live readings */
    /* Called before each batch; false ends the training. */
    bool (*carry_on)(void *context, const Progress *progress, Error *error);
    void *context;
} CentralTraining;

/* Shares each layer's neurons among its fog nodes by their capacity, trains them, and counts the
 * run's rows. The caller frees the network, even on failure. */
bool central_train(Network *network, const Topology *topology, TrainingRun *run,
                   const CentralTraining *training, Error *error);
