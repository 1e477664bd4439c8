/* The requests that a command line names, and running one of them. */
#pragma once

#include "cli/commands.h"

typedef struct {
    const char *input; /* the model's, or null for its only one */
    const char *path;
} InputFile;

/* Each request has `width` consecutive files. */
typedef struct {
    const InputFile *files;
    size_t count, width;
} Requests;

/* From the operands after the model: files, folders and NAME=FILE. */
bool requests_list(Requests *requests, const Model *model, Options *options, Error *error);

/* Appends an InputFile for each image or .npy file, in name order. */
bool inputs_in_folder(Buffer *list, const char *folder, Pool *pool, Error *error);

/* A request's files in memory. Zeroed, it is ready to load one after another. */
typedef struct {
    Pool pool;
    size_t count;
    Buffer *files;
    Tensor *tensors;
    cleave_tensor *views;
    bool is_image;
} Request;

bool request_start(Request *request, size_t count, Error *error);
bool request_load(Request *request, const InputFile *files, Error *error);
void request_free(Request *request);

/* Prints the recipe, if this is the first image. */
void request_show_recipe(const Request *request, const Model *model);

/* Shows the recipe, and prints any warning. */
bool request_run(Request *request, cleave_session *session, const Model *model, Error *error);
