/* Conv's state, and the ways of computing it. Each estimates its time, and the fastest one runs. */
#pragma once

#include "ops/dense_product.h"
#include "ops/sliding.h"
#include "ops/sparse_matrix.h"

enum { CONV_X, CONV_WEIGHTS, CONV_BIAS };

typedef struct ConvMethod ConvMethod;

typedef struct {
    int m; /* a tile has m x m outputs */
    size_t tiles_across, tiles_down, tiles, tile_blocks, panel_blocks;
} WinogradPlan;

typedef struct {
    SparseMatrix matrix;
    size_t vectors, tiles, band_blocks; /* vectors in a plane, divided into tiles */
} PlanesPlan;

typedef struct {
    Sliding sliding;
    ImageSize input, output;
    size_t groups;
    Census census;
    const ConvMethod *method;
    union {
        DenseProduct direct;
        WinogradPlan winograd;
        PlanesPlan planes;
        SparseMatrix column;
    };
} Conv;

struct ConvMethod {
    /* Estimated cycles; INFINITY if the method does not apply. */
    double (*cost)(const Layer *layer, Layout layout);
    void (*prepare)(Layer *layer);
    void (*run)(const Run *run);
    bool skips_zeros;
};

extern const ConvMethod conv_direct, conv_winograd, conv_planes;

/* `inputs` as pack receives them; null gives the weights' sizes without their data. */
Weights conv_weights(const Layer *layer, const void *const *inputs);

/* Each output pixel reads the input pixel in the same place, and nothing else. */
bool conv_is_pointwise(const Conv *conv);

/* Checks the weights against the input, and gives the output its channels. */
bool conv_read_groups(size_t *count, Layer *layer, const Tensor *weights, const Tensor *bias,
                      Error *error);

extern const Operator op_general_conv;
