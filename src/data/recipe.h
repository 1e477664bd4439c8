/* The recipe that turns an image file into a model's input (docs/inputs.md). */
#pragma once

#include "data/resample.h"
#include "graph/graph.h"

#define RECIPE_KEY "cleave.recipe"

/* How to read the model's outputs (findings.h). */
typedef enum {
    RESULTS_PLAIN,
    RESULTS_YOLOV5,
    RESULTS_YOLOV8,
    RESULTS_YOLOV10,
    RESULTS_YOLOX,
    RESULTS_SSD,
    RESULTS_MASK
} Results;

extern const char *const RESULTS_NAMES[]; /* and then null */

/* Zeroed, it leaves the size alone and scales pixels to 0..1. */
typedef struct {
    int64_t resize, crop; /* 0 for none */
    Filter filter;
    size_t mean_count, std_count; /* 0, 1 for all channels, or 3 for red, green and blue */
    double mean[3], std[3];
    bool is_bgr;
    Letterbox letterbox;
    Results results;
    double threshold, overlap; /* 0 until recipe_fit gives the usual ones */

    /* Set by recipe_fit. A size of 0 follows the image. */
    int64_t channels, height, width;
    ElementType type;
    bool has_channels_last;
} Recipe;

/* Sets the keys that a JSON object has, and leaves the others. */
bool recipe_read(Recipe *recipe, const char *json, Error *error);

/* The keys that recipe_read takes. The caller frees it; null if memory ran out. */
char *recipe_json(const Recipe *recipe);

/* Checks the recipe against the model's input, which settles what the recipe leaves open. */
bool recipe_fit(Recipe *recipe, const Graph *graph, Error *error);

FramingRule recipe_framing(const Recipe *recipe);

/* Adds the layers that compute the graph's input, and gives the new value for the file's bytes. */
bool recipe_add_layers(const Recipe *recipe, Graph *graph, int *file, Error *error);

ShortText recipe_text(const Recipe *recipe);
