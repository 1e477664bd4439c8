/* The kernels of normalisation, resizing and conversion. */
#include "check.h"

void check_normalization(const Kernels *kernels) {
    size_t count = (size_t)random_int(1, random_int(0, 9) ? 150 : 5000),
           step = (size_t)random_int(0, 1);
    float *input = random_floats(count), *scale = random_floats(count),
          *output = nan_floats(count + 1);
    double squares = 0, peak = -INFINITY, total = 0;
    kernels->standardize(input, 0.25F, 3, (Operand){scale, step}, (Operand){input, 1}, output,
                         count);
    for (size_t i = 0; i < count; i++) {
        expect(output[i], (input[i] - 0.25) * 3 * scale[i * step] + input[i]);
        squares += (input[i] - 0.25) * (input[i] - 0.25);
        peak = fmax(peak, input[i]);
    }
    expect(kernels->squared_distance(input, 0.25F, count), squares);
    float sum = kernels->exponentiate(input, 7, output, count);
    for (size_t i = 0; i <= count; i++) {
        total += i < count ? exp(7 * (input[i] - peak)) : 0;
        expect(output[i], i < count ? exp(7 * (input[i] - peak)) : NAN);
    }
    expect(sum, total);
}

void check_columns(const Kernels *kernels) {
    size_t rows = (size_t)random_int(1, 8), columns = (size_t)random_int(1, 70),
           stride = columns + 1;
    float *input = random_floats(rows * stride), *output = nan_floats(rows * stride),
          *logarithms = nan_floats(rows * stride), *blended = nan_floats(stride);
    Tap taps[8];
    for (size_t r = 0; r < rows; r++)
        taps[r] = (Tap){(uint32_t)(r * stride), input[r]};
    kernels->softmax_columns(input, stride, rows, columns, output);
    kernels->log_softmax_columns(input, stride, rows, columns, logarithms);
    float *places = nan_floats(stride), sign = random_int(0, 1) ? 1 : -1;
    kernels->find_peak_rows(input, stride, rows, columns, sign, places);
    kernels->blend(input, taps, rows, blended, columns);
    for (size_t c = 0; c < stride; c++) {
        double exponentials = 0, weighted = 0;
        size_t peak = 0;
        for (size_t r = 0; r < rows; r++) {
            exponentials += exp((double)input[r * stride + c]);
            weighted += (double)input[r] * input[r * stride + c];
            peak = sign * input[r * stride + c] > sign * input[peak * stride + c] ? r : peak;
        }
        expect(places[c], c < columns ? (double)peak : NAN);
        expect(blended[c], c < columns ? weighted : NAN);
        for (size_t at = c; at < rows * stride; at += stride) {
            expect(output[at], c < columns ? exp((double)input[at]) / exponentials : NAN);
            expect(logarithms[at], c < columns ? input[at] - log(exponentials) : NAN);
        }
    }
}

/* A finite 16-bit float, from the definition. */
static double value_of(int bits, bool is_bfloat) {
    int fraction_bits = is_bfloat ? 7 : 10, bias = is_bfloat ? 127 : 15;
    int exponent = bits >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
    return ldexp(fraction + (exponent ? 1 << fraction_bits : 0),
                 MAX(exponent, 1) - bias - fraction_bits);
}

void check_halves(const Kernels *kernels) {
    size_t count = (size_t)random_int(1, 200);
    bool is_bfloat = random_int(0, 1);
    uint16_t *halves = zeroed(count, sizeof *halves), *rounded = zeroed(count, sizeof *rounded);
    float *floats = nan_floats(count);
    for (size_t i = 0; i < count; i++)
        halves[i] = (uint16_t)random_int(0, is_bfloat ? 0x7F7E : 0x7BFF);
    kernels->widen(halves, is_bfloat, floats, count);
    for (size_t i = 0; i < count; i++) {
        expect(floats[i] == value_of(halves[i], is_bfloat), true);
        floats[i] =
            (float)-(value_of(halves[i], is_bfloat) + value_of(halves[i] + 1, is_bfloat)) / 2;
    }
    kernels->narrow(floats, is_bfloat, rounded, count);
    for (size_t i = 0; i < count; i++) /* each is a tie, and goes to the even neighbour */
        expect(isinf(floats[i]) || rounded[i] == (0x8000 | ((halves[i] + 1) & ~1)), true);
}

void check_bytes(const Kernels *kernels) {
    size_t count = (size_t)random_int(1, 600);
    int low = random_int(0, 1) ? -128 : 0;
    ByteScale scale = {0x1p-7F, random_int(low, low + 255), low < 0};
    float *input = random_floats(count), *output = nan_floats(count + 1);
    uint8_t *bytes = zeroed(count, 1);
    kernels->quantize(input, scale, bytes, count);
    kernels->dequantize(bytes, scale, output, count);
    for (size_t i = 0; i < count; i++) {
        double level =
            clamped(rint(input[i] * 128.0) + scale.zero, (Clamp){(float)low, (float)low + 255});
        expect(low ? (int8_t)bytes[i] : bytes[i], level);
        expect(output[i], (level - scale.zero) / 128);
    }
    expect(output[count], NAN);
}
