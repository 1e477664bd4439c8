/* The inputs that --data names, and their labels. */
#pragma once

#include "cli/requests.h"

typedef struct {
    InputFile file;
    int label; /* a class, or NONE */
} Example;

typedef struct {
    Example *examples;
    size_t count;
} Dataset;

/* The files in the folder and its subfolders, shuffled the same way each time. */
bool dataset_list(Dataset *dataset, const char *folder, const Model *model, Pool *pool,
                  Error *error);
