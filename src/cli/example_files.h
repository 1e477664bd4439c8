/* A dataset as the examples that pruning and quantising read. */
#pragma once

#include "cli/dataset.h"
#include "prune/feed.h"

typedef struct {
    const Model *model;
    const char *folder;
    LabelledFiles dataset;
    Request request;
    Tensor file;
} ExampleFiles;

/* The caller has set the model and the folder, and frees the request. A model with several inputs
 * has a subfolder for each, with files of the same names. */
bool example_files_open(ExampleFiles *examples, ExampleSource *source, Options *options,
                        Error *error);
