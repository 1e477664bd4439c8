#include "graph/number.h"

#include <math.h>

#include "base/sizes.h"
#include "kernels/half.h"

int64_t integer_of_real(double real) {
    if (real >= 0 && real < 0x1p64)
        return (int64_t)(uint64_t)real;
    return real >= -0x1p63 && real < 0 ? (int64_t)real : 0;
}

#define LOAD(Type, member, convert)                                                                \
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)                                               \
        to[i].member = convert(((const Type *)from.tensor->data)[from.first + i * from.step]);     \
    break

void numbers_load(Number *to, bool as_reals, Strand from, size_t count) {
    ElementType type = from.tensor->type;
    switch (type) {
    case CLEAVE_FLOAT32: LOAD(float, real, (double));
    case CLEAVE_FLOAT64: LOAD(double, real, (double));
    case CLEAVE_FLOAT16: LOAD(uint16_t, real, float_of_half);
    case CLEAVE_BFLOAT16: LOAD(uint16_t, real, float_of_bfloat);
    case CLEAVE_INT8: LOAD(int8_t, integer, (int64_t));
    case CLEAVE_INT16: LOAD(int16_t, integer, (int64_t));
    case CLEAVE_INT32: LOAD(int32_t, integer, (int64_t));
    case CLEAVE_UINT8: LOAD(uint8_t, integer, (int64_t));
    case CLEAVE_UINT16: LOAD(uint16_t, integer, (int64_t));
    case CLEAVE_UINT32: LOAD(uint32_t, integer, (int64_t));
    case CLEAVE_BOOL: LOAD(uint8_t, integer, !!);
    default: LOAD(int64_t, integer, (int64_t));
    }
    for (size_t i = 0; as_reals != type_is_real(type) && i < count; i++) {
        if (!as_reals)
            to[i].integer = integer_of_real(to[i].real);
        else if (type == CLEAVE_UINT64)
            to[i].real = (double)(uint64_t)to[i].integer;
        else
            to[i].real = (double)to[i].integer;
    }
}

#define STORE(Type, value)                                                                         \
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)                                               \
        ((Type *)to.tensor->data)[to.first + i * to.step] = (Type)(value);                         \
    break
#define REAL (are_reals ? from[i].real : (double)from[i].integer)
#define INTEGER (are_reals ? integer_of_real(from[i].real) : from[i].integer)

void numbers_store(Strand to, const Number *from, bool are_reals, size_t count) {
    switch (to.tensor->type) {
    case CLEAVE_FLOAT32: STORE(float, REAL);
    case CLEAVE_FLOAT64: STORE(double, REAL);
    case CLEAVE_FLOAT16: STORE(uint16_t, half_of_float((float)REAL));
    case CLEAVE_BFLOAT16: STORE(uint16_t, bfloat_of_float((float)REAL));
    case CLEAVE_BOOL: STORE(uint8_t, REAL != 0);
    case CLEAVE_INT8:
    case CLEAVE_UINT8: STORE(uint8_t, INTEGER);
    case CLEAVE_INT16:
    case CLEAVE_UINT16: STORE(uint16_t, INTEGER);
    case CLEAVE_INT32:
    case CLEAVE_UINT32: STORE(uint32_t, INTEGER);
    default: STORE(int64_t, INTEGER);
    }
}

void numbers_load_ranks(Number *to, Strand from, size_t count) {
    bool are_reals = type_is_real(from.tensor->type);
    numbers_load(to, are_reals, from, count);
    for (size_t i = 0; from.tensor->type == CLEAVE_UINT64 && i < count; i++)
        to[i].integer ^= INT64_MIN;
    /* A double's bits are a sign and a size. */
    for (size_t i = 0; are_reals && i < count; i++)
        to[i].integer = isnan(to[i].real)   ? INT64_MAX
                        : to[i].integer < 0 ? -(to[i].integer & INT64_MAX)
                                            : to[i].integer;
}

double tensor_real(const Tensor *tensor, size_t index) {
    Number number;
    numbers_load(&number, true, (Strand){tensor, (ptrdiff_t)index}, 1);
    return number.real;
}

void tensor_set_real(const Tensor *tensor, size_t index, double value) {
    numbers_store((Strand){tensor, (ptrdiff_t)index}, &(Number){value}, true, 1);
}

void tensor_convert(const Tensor *to, const Tensor *from) {
    bool as_reals = type_is_real(from->type) || type_is_real(to->type);
    Number block[NUMBER_BLOCK];
    for (size_t at = 0, total = shape_count(&from->shape); at < total; at += NUMBER_BLOCK) {
        size_t count = MIN(total - at, (size_t)NUMBER_BLOCK);
        numbers_load(block, as_reals, (Strand){from, (ptrdiff_t)at, 1}, count);
        numbers_store((Strand){to, (ptrdiff_t)at, 1}, block, as_reals, count);
    }
}
