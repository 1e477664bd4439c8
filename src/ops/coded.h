/* The operators that work on codes (kernels/codes.h). No file names them: engine/coding.h puts them
 * in the place of a quantised model's layers, and fills their state. */
#pragma once

#include "kernels/codes.h"
#include "ops/running.h"
#include "ops/sliding.h"

/* A deeper sum could overflow. */
enum { MOST_CODED_DEPTH = UINT16_MAX };

/* As Weights, of bytes that are signed once `flip` has turned their top bit. */
typedef struct {
    const uint8_t *data;
    uint8_t flip;
    size_t outputs, channels, positions;
    size_t output_stride, channel_stride;
} ByteWeights;

static inline int8_t byte_weight(const ByteWeights *weights, size_t output, size_t channel,
                                 size_t position) {
    return (int8_t)(weights->flip ^ weights->data[output * weights->output_stride +
                                                  channel * weights->channel_stride + position]);
}

typedef struct CodedMethod CodedMethod;

typedef struct {
    Sliding sliding; /* a matrix is one row of pixels */
    const CodeKernels *kernels;
    Coding input;
    Ending ending;        /* without what a run or the epilogue has */
    const uint8_t *table; /* for op_look_up */
    ByteWeights weights;
    size_t groups;
    Census census;
    const CodedMethod *method;
} Coded;

extern const Operator op_coded_conv, op_coded_matmul, op_coded_max_pool, op_coded_mean;

/* A product of bytes whose zero point is its second input, times the factors in its third. */
extern const Operator op_dynamic_matmul;

/* Floats to codes; each byte to the table's; codes through the ending alone; and codes times a
 * second input that has a float for each image and channel. */
extern const Operator op_encode, op_look_up, op_rescale, op_coded_gate;

/* To or from bytes that are not codes, and so have no layouts. */
extern const Operator op_plain_look_up;

struct CodedMethod {
    const char *name;
    double (*cost)(const Layer *layer); /* estimated cycles; INFINITY if it does not apply */
    void (*prepare)(Layer *layer);
    void (*run)(const Run *run);
};

extern const CodedMethod coded_dense, coded_depthwise, coded_sparse;

Census byte_weights_census(const ByteWeights *weights);

/* Every method's packed weights begin with the ending's starts. This gives what follows them. */
size_t coded_starts_bytes(const Coded *coded);
void *coded_pack_starts(const Coded *coded, void *packed);

/* For the run's outputs from element `first` on. Its starts are the packed ones, if there are any.
 */
Ending coded_ending(const Run *run, size_t first);

/* The dense method on one image, which has its padding. */
void coded_multiply(const Run *run, const uint8_t *image, const Ending *ending);
