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
    size_t classless_folders; /* that hold examples, if no table labels them */
} LabelledFiles;

/* The files in the folder and its subfolders, shuffled the same way each time. */
bool dataset_list(LabelledFiles *dataset, const char *folder, const Model *model, Pool *pool,
                  Error *error);

/* The flag's output is none of the files. */
bool dataset_check_kept(const LabelledFiles *dataset, const Options *options, Flag flag,
                        Error *error);
