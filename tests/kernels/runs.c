/* The kernels that go along runs of floats. */
#include "check.h"

static size_t random_count(void) { return (size_t)random_int(1, random_int(0, 9) ? 150 : 3000); }

static float *wide_floats(size_t count) {
    float *floats = random_floats(count), scale = random_int(0, 1) ? 5 : 200;
    for (size_t i = 0; i < count; i++)
        floats[i] *= scale;
    return floats;
}

static double activated(Activation activation, double x) {
    double ramp = clamped(activation.a * x + activation.b, (Clamp){0, 1});
    switch (activation.kind) {
    case ACTIVATION_CLAMP: return clamped(x, (Clamp){activation.a, activation.b});
    case ACTIVATION_LEAKY_RELU: return x < 0 ? activation.a * x : x;
    case ACTIVATION_HARD_SIGMOID: return ramp;
    case ACTIVATION_HARD_SWISH: return x * ramp;
    case ACTIVATION_SIGMOID: return 1 / (1 + exp(-x));
    case ACTIVATION_SILU: return x / (1 + exp(-x));
    case ACTIVATION_ABS: return fabs(x);
    case ACTIVATION_NEGATE: return -x;
    case ACTIVATION_SQUARE: return x * x;
    case ACTIVATION_CUBE: return x * x * x;
    case ACTIVATION_ROOT: return sqrt(x);
    case ACTIVATION_RECIPROCAL: return 1 / x;
    case ACTIVATION_EXP: return expf((float)x);
    case ACTIVATION_TANH: return tanh(x);
    case ACTIVATION_ERF: return erf(x);
    case ACTIVATION_GELU: return x * (1 + erf(x / sqrt(2))) / 2;
    case ACTIVATION_GELU_TANH:
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case ACTIVATION_ELU: return activation.b * (x < 0 ? activation.a * expm1(x) : x);
    case ACTIVATION_ROUND: return nearbyint(x);
    case ACTIVATION_FLOOR: return floor(x);
    case ACTIVATION_CEILING: return ceil(x);
    case ACTIVATION_LOG: return log(x);
    case ACTIVATION_SOFTPLUS: return log1p(exp(x));
    case ACTIVATION_SINE: return sin(x);
    case ACTIVATION_COSINE: return cos(x);
    case ACTIVATION_MISH: return x * tanh(log1p(exp(x)));
    default: return x;
    }
}

void check_activate(const Kernels *kernels) {
    Activation activation = {(ActivationKind)random_int(ACTIVATION_NONE, ACTIVATION_MISH), 0.2F,
                             0.5F};
    size_t count = random_count();
    float *input = wide_floats(count), *output = nan_floats(count + 1);
    input[count / 2] = NAN;
    kernels->activate(activation, input, output, count);
    for (size_t i = 0; i <= count; i++)
        expect(output[i], i == count || i == count / 2 ? NAN : activated(activation, input[i]));

    size_t columns = (size_t)random_int(1, 70), stride = columns + (size_t)random_int(0, 1);
    memcpy(output, input, count * sizeof *input);
    kernels->activate_rows(activation, output, stride, count / stride, columns);
    for (size_t i = 0; i < count; i++)
        if (i != count / 2)
            expect(output[i], i / stride < count / stride && i % stride < columns
                                  ? activated(activation, input[i])
                                  : input[i]);
}

static Operand random_operand(size_t count, size_t step) {
    return (Operand){random_floats(step ? count : 1), step};
}

void check_arithmetic(const Kernels *kernels) {
    Arithmetic kind = (Arithmetic)random_int(ARITHMETIC_ADD, ARITHMETIC_PRELU);
    size_t count = random_count();
    Operand a = random_operand(count, (size_t)random_int(0, 1));
    Operand b = random_operand(count, (size_t)random_int(0, 1));
    Clamp clamp = random_clamp();
    float *output = nan_floats(count + 1);
    kernels->arithmetic(kind, a, b, clamp, output, count);
    for (size_t i = 0; i < count; i++) {
        double x = a.data[i * a.step], y = b.data[i * b.step];
        const double results[] = {
            x + y, x - y, x * y, x / y, fmin(x, y), fmax(x, y), x < 0 ? x * y : x};
        expect(output[i], clamped(results[kind], clamp));
    }
    expect(output[count], NAN);
}

void check_scale_shift(const Kernels *kernels) {
    size_t count = random_count(), step = (size_t)random_int(0, 1);
    Operand scale = random_operand(count, step), shift = random_operand(count, step);
    Clamp clamp = random_clamp();
    float *input = random_floats(count), *output = nan_floats(count + 1);
    kernels->scale_shift(input, scale, shift, clamp, output, count);
    for (size_t i = 0; i < count; i++)
        expect(output[i],
               clamped((double)input[i] * scale.data[i * step] + shift.data[i * step], clamp));
    expect(output[count], NAN);
}

void check_reductions(const Kernels *kernels) {
    size_t count = random_count();
    float *small = random_floats(count), *wide = wide_floats(count),
          *output = nan_floats(count + 1);
    double sum = 0, exponentials = 0;
    for (size_t i = 0; i < count; i++)
        sum += small[i], exponentials += exp((double)wide[i]);
    expect(kernels->sum(small, count), sum);
    float sign = random_int(0, 1) ? 1 : -1;
    size_t peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = sign * small[i] > sign * small[peak] ? i : peak;
    small[count - 1] = small[peak];
    expect((float)kernels->find_peak(small, sign, count), (double)peak);
    small[count / 2] = random_int(0, 1) ? NAN : -INFINITY;
    expect(kernels->find_peak(small, sign, count) == SIZE_MAX, true);
    kernels->softmax(wide, output, count);
    for (size_t i = 0; i <= count; i++)
        expect(output[i], i < count ? exp((double)wide[i]) / exponentials : NAN);
    kernels->log_softmax(wide, output, count);
    for (size_t i = 0; i <= count; i++)
        expect(output[i], i < count ? wide[i] - log(exponentials) : NAN);

    size_t rows = (size_t)random_int(1, 150), columns = (size_t)random_int(1, 40),
           stride = columns + 2;
    float *matrix = random_floats(rows * stride), *means = nan_floats(columns + 1);
    kernels->column_means(matrix, stride, rows, columns, means);
    for (size_t c = 0; c <= columns; c++) {
        sum = 0;
        for (size_t r = 0; r < rows; r++)
            sum += matrix[r * stride + c];
        expect(means[c], c < columns ? sum / (double)rows : NAN);
    }
}

void check_transpose(const Kernels *kernels) {
    size_t rows = (size_t)random_int(1, 90), columns = (size_t)random_int(1, 90);
    *(random_int(0, 1) ? &rows : &columns) = (size_t)random_int(1, random_int(0, 1) ? 5 : 90);
    size_t input_stride = columns + 3 * (size_t)random_int(0, 1),
           output_stride = rows + (size_t)random_int(0, 1);
    float *input = random_floats(rows * input_stride),
          *output = nan_floats(columns * output_stride);
    kernels->transpose(input, input_stride, rows, columns, output, output_stride);
    for (size_t c = 0; c < columns; c++)
        for (size_t r = 0; r < output_stride; r++)
            expect(output[c * output_stride + r], r < rows ? input[r * input_stride + c] : NAN);
}

void check_blend_bytes(const Kernels *kernels) {
    size_t count = (size_t)random_int(1, 200), taps = (size_t)random_int(1, 9), stride = count + 3;
    uint8_t *input = zeroed(taps, stride), *output = zeroed(count + 1, 1);
    int32_t *weights = zeroed(taps, sizeof *weights);
    for (size_t i = 0; i < taps * stride; i++)
        input[i] = (uint8_t)random_int(0, 255);
    for (size_t k = 0; k < taps; k++)
        weights[k] = random_int(-(1 << 21), 1 << 23) / (int)MAX(taps, 2);
    kernels->blend_bytes(input, stride, weights, taps, output, count);
    for (size_t i = 0; i <= count; i++) {
        double sum = 0;
        for (size_t k = 0; i < count && k < taps; k++)
            sum += input[k * stride + i] * ldexp(weights[k], -BLEND_FRACTION_BITS);
        expect(output[i], clamped(floor(sum + 0.5), (Clamp){0, 255}));
    }
}
