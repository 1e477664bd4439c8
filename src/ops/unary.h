/* Functions of each element on its own, for any type. Those with vector kernels are activations. */
#pragma once

#include "ops/arguments.h"

/* One of the functions is set. The attributes are the `a` and `b` of the second. */
typedef struct {
    double (*plain)(double x);
    double (*tuned)(double x, double a, double b);
    struct {
        const char *name;
        float fallback;
    } attributes[2];
    bool gives_bool;
} Unary;

/* Its variant is a Unary. */
extern const Operator op_unary;
extern const Unary UNARY_SWISH;

/* Maps the first input to the first output. The numbers are reals if that input's are. */
typedef void NumbersMap(const Layer *layer, Number *numbers, size_t count);
void unary_run(const Run *run, NumbersMap *map);
