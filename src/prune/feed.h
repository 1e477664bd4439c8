/* The user's examples, as inputs of the network. */
#pragma once

#include "base/random.h"
#include "prune/subject.h"

/* One example in four is held out, until the measurement is about as good as anyone needs. */
enum { HELD_OUT_PERIOD = 4, MOST_HELD_OUT = 4000 };

/* The examples are in no order. `load` gives one tensor for each of the model's inputs, or else an
 * image file's bytes; they are valid until the next call. */
typedef struct {
    size_t count;
    const int *labels; /* negative where there is none */
    bool (*load)(void *state, size_t index, const Tensor **inputs, bool *is_image, Error *error);
    const char *(*name)(void *state, size_t index);
    void *state;
} ExampleSource;

typedef struct {
    const ExampleSource *source;
    const Model *model;
    Runner *image_layers;
    Tensor *values; /* for each of the graph's */
    Range held_out, fitting;
    bool gave_image; /* last time */
    Buffer varied[2];
} Feed;

/* With `is_thrifty`, past the first hundred only one example in ten is held out. */
bool feed_start(Feed *feed, const ExampleSource *source, Subject *subject, bool is_thrifty,
                Error *error);
void feed_free(Feed *feed);

/* Sets the network's inputs in `values`, until the next call. */
bool feed_load(Feed *feed, size_t index, Error *error);

/* Whether new examples can be made of the last one: it is an image in float32. */
bool feed_can_vary(const Feed *feed);

/* Replaces it by a random part of it, often with a part of another pasted in. */
bool feed_vary(Feed *feed, Random *random, Error *error);

/* Loads one of the fitting examples. Those past the last are the first ones again, varied. */
bool feed_load_fitting(Feed *feed, size_t example, Error *error);
