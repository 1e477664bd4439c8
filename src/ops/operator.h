/* What an operator provides, and the life of a layer: infer, (fuse), cost, prepare, pack, run. */
#pragma once

#include <math.h>

#include "base/workers.h"
#include "graph/graph.h"
#include "kernels/kernels.h"
#include "ops/layout.h"

typedef struct Operator Operator;
typedef struct Layer Layer;

typedef struct {
    const Kernels *kernels;
    size_t threads, l1_bytes, l2_bytes;
} Machine;

/* What a layer does to its result, in this order, for the nodes that were fused into it. */
typedef struct {
    float *scale, *shift; /* for each channel; both or neither */
    bool has_residual;
    Activation activation;
} Epilogue;

enum { FUSES_AFFINE = 1, FUSES_RESIDUAL = 2, FUSES_ACTIVATION = 4, FUSES_ALL = 7 };

/* Weights rearranged for a kernel. Constant weights are packed once and shared by every program
 * that asks for the same format; others are packed before each run. */
typedef struct {
    void (*pack)(const Layer *layer, const void *const *inputs, void *packed);
    size_t bytes, format;
} Packing;

typedef struct {
    size_t nonzeros;
    size_t blocks; /* of SPARSE_BLOCK_ROWS rows with a non-zero; 0 if the rows do not divide */
    bool is_taken;
    bool is_narrow; /* of bytes: none is past LARGEST_NARROW_WEIGHT */
} Census;

/* The kernel that runs a layer, and why. */
typedef struct {
    const char *kernel;
    bool is_sparse;
    ShortText reason;
    const char *note; /* or null; why it has its precision, which goes before the reason */
} Choice;

/* A node with its shapes known. */
struct Layer {
    const Operator *op;
    const Node *node;
    const void *variant; /* that of the operator in the table */
    const Machine *machine;
    int64_t opset;
    const Tensor **inputs; /* see layer_input */
    size_t input_count;
    bool has_constant_weights; /* the operator's packed_inputs are the same for every request */
    Census *census; /* or null; the model keeps it, because taking it reads every weight */
    void *state;    /* the operator's own, zeroed */

    /* Set by infer. An output that it leaves undefined may not be used. */
    Tensor *outputs;        /* at least FEWEST_OUTPUTS, whatever the node asks for */
    bool is_view;           /* the output is the first input's bytes */
    bool is_view_of_pixels; /* it is if that lies as pixels */
    bool writes_plain;      /* even if it reads another layout */
    unsigned fuses;
    int channel_axis;
    double macs, window_reads; /* the second for any other work beyond writing */
    size_t weight_count, zero_count;
    size_t working_bytes; /* the most that an eager layer allocates while it runs */

    /* Set by the engine. */
    Epilogue epilogue;
    Layout layout;
    const Layer *merged_into; /* or null: a layer that stands for a group with this one */

    /* Set by prepare. */
    Packing packing;
    size_t thread_floats, shared_floats; /* scratch */
    Choice choice;
};

typedef struct {
    const Layer *layer;
    const void *const *inputs;
    void *const *outputs;
    const float *residual;
    const void *packed;
    float *shared_scratch, *thread_scratch;
    size_t thread_stride;
    Workers *workers;
    const void *job; /* for an operator to tell its tasks more, in a copy of the run */
} Run;

enum { INPUT_MASK_BITS = 32, FEWEST_OUTPUTS = 4 };

/* What fusion may take an operator for. */
typedef enum { ROLE_NONE, ROLE_ACTIVATION, ROLE_ADD, ROLE_MULTIPLY } Role;

struct Operator {
    size_t required_inputs, optional_inputs, state_size;
    unsigned shape_inputs;  /* bit i: infer reads the data of input i */
    unsigned packed_inputs; /* bit i: only pack reads the data of input i */
    unsigned type_inputs;   /* bit i: nothing reads the data of input i */
    bool reads_shapes_only; /* so its result is known before any request */
    bool is_eager;          /* an image layer: its shapes change with each request */
    bool is_dynamic;     /* infer gives the largest shapes, and run shrinks them to fit the data */
    bool is_random;      /* so it is never computed ahead */
    bool sets_types;     /* infer names 16-bit floats itself (see Tensor.narrow_type) */
    bool works_in_place; /* the output may overwrite a first input of the same shape */
    bool needs_layout;   /* it runs on pixels or planes, never on plain tensors */
    bool averages_rows;  /* its result is a mean over the rows of an image */
    Role role;
    const void *variant; /* for operators that share their functions */

    /* Optional. The slower operator that takes the nodes that this one does not fit. By default
     * it fits float32. Both have the same shape_inputs. */
    const Operator *general;
    bool (*fits)(const Layer *layer);

    /* Checks the node, reads its attributes into the state, and sets the outputs' shapes. */
    bool (*infer)(Layer *layer, Error *error);
    /* Optional. If the layer only scales and shifts the channels of input `input`, composes that
     * onto `scale` and `shift`. It is called only when the other inputs are constant. */
    bool (*fold)(const Layer *layer, size_t input, int channel_axis, float *scale, float *shift);
    /* Optional. Estimated cycles on pixels or on planes, or INFINITY if it has no such kernel. */
    double (*cost)(const Layer *layer, Layout layout);
    /* Optional. The input rows that some output rows read, so that it can run as strips. */
    Range (*input_rows)(const Layer *layer, Range rows);
    /* Optional. Fits the state to those output rows, in a copy of the layer that has their shapes.
     */
    void (*narrow)(Layer *layer, Range rows);
    /* Optional. Chooses the kernel for the layout. */
    void (*prepare)(Layer *layer);
    /* Allocates nothing, unless eager. It is not called for empty outputs. */
    bool (*run)(const Run *run, Error *error);
};

/* Null if Cleave does not have it. */
const Operator *operator_find(const Node *node);

/* Of the node's first input. */
bool operator_check_type(const Node *node, ElementType type, Error *error);

/* Whether it is computed before any request, if its inputs are known by then. */
static inline bool operator_can_fold(const Operator *op) {
    return !op->needs_layout && !op->is_eager && !op->is_dynamic && !op->is_random;
}

/* For a variant that is one of an enumeration. */
#define KIND(kind) .variant = (&(const int){kind})
static inline int layer_kind(const Layer *layer) { return *(const int *)layer->variant; }

static inline Layout layer_output_layout(const Layer *layer) {
    return layer->writes_plain ? LAYOUT_PLAIN : layer->layout;
}

static inline bool input_is_in(unsigned mask, size_t index) {
    return index < INPUT_MASK_BITS && (mask >> index & 1);
}

/* Null for an optional input that is left out. Its data is set while the layer is inferred, if it
 * is known by then. */
static inline const Tensor *layer_input(const Layer *layer, size_t index) {
    return index < layer->input_count ? layer->inputs[index] : nullptr;
}
