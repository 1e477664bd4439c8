/* The insides of schedule_use_codes, which rewrites a quantised model's steps to work on codes.
 *
 * It goes through the steps in order. One that only maps each byte of a tensor to a number, as
 * quantising, dequantising and activations do, is put off: its result is noted as a table over
 * those bytes. A step that has an operator on codes then takes the codes, and any other has its
 * inputs computed after all. So a cut anywhere only makes one more value needed. */
#pragma once

#include "engine/schedule.h"
#include "ops/coded.h"

/* What is known of one of the graph's values. */
typedef struct {
    int writer;          /* its step as fused, or NONE */
    int reader;          /* the last step that reads it, or NONE for the part's outputs */
    size_t reader_count; /* the part's outputs included */
    bool is_put_off;     /* no step computes it under its own name yet */

    /* If `table` is set, each element is the entry for its code in the value `codes`. */
    const float *table;
    int codes;
    size_t depth; /* of the steps that are put off */

    /* If the coding has a step, the value is just those codes in it: the ones above, or else those
     * of the bytes that it dequantises. */
    Coding coding;
    int bytes;
    int product; /* the new step that makes these bytes, if it is a product; or NONE */
} Form;

typedef struct {
    Analysis *analysis;
    const Schedule *fused;
    Form *forms;
    bool *is_done;   /* for each fused step: it is taken into another */
    bool *is_taken;  /* for each node: a new step has its layer */
    int *hosts;      /* for each node of a fused step: that of the step that took it in */
    Tensor *tensors; /* the graph's values, and then the codes */
    size_t value_count;
    Buffer steps;
    Pool *pool;
    Error *error;
    bool has_failed; /* for want of memory; what follows then does no harm */
} Coder;

/* Sets `has_failed` if it gives null. */
void *coder_array(Coder *coder, size_t count, size_t size);

/* The coding of bytes of this type, as unsigned codes; floats unless the values `scale`
 * and `zero` are constant, single and usable. The second may be NONE. */
Coding coding_of(const Coder *coder, ElementType type, int scale, int zero);

/* The one step that reads a value, or null. */
const Step *coder_only_reader(const Coder *coder, int value);

/* The value that holds the codes of bytes, or of floats that have a coding. */
int coder_codes(Coder *coder, const Step *reader, int value);

/* Makes sure that a step computes the value itself. */
void coder_need(Coder *coder, int value);

/* The coding in which the step's result is wanted: floats unless only a QuantizeLinear reads it. */
Coding coder_wanted_coding(const Coder *coder, const Step *step);

/* The value for a step to write: its own result as floats, or else new codes for the bytes that it
 * is, or is quantised to. */
int coder_result(Coder *coder, const Step *step, Coding coding);

/* Adds a step in the place of `origin`, with a copy of the state. The last input may be a residual.
 * Gives its layer, or null on failure. */
Layer *coder_add(Coder *coder, const Step *origin, const Operator *op, const Coded *state,
                 IdList inputs, int output);

/* Gives the layer a residual, as codes if it has them. */
int coder_residual(Coder *coder, const Step *reader, Coded *state, int value);

/* Whether it is a product whose weights the file holds as integers. */
bool layer_has_byte_weights(const Analysis *analysis, const Layer *layer);

/* Each adds the step on codes and gives true, if it has such a form. */
bool coder_try_product(Coder *coder, const Step *step);
bool coder_try_dynamic_product(Coder *coder, const Step *step);
