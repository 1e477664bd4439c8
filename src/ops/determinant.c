/* Det, by Gaussian elimination with partial pivoting. */
#include "ops/arguments.h"
#include "ops/running.h"

static size_t side_of(const Layer *layer) {
    const Shape *shape = &layer->inputs[0]->shape;
    return (size_t)shape->dims[shape->rank - 1];
}

static bool infer_det(Layer *layer, Error *error) {
    Shape shape = layer->inputs[0]->shape;
    if (shape.rank < 2 || shape.dims[shape.rank - 1] != shape.dims[shape.rank - 2])
        return INVALID(error, "takes square matrices, not %s", shape_text(&shape).text);
    layer->window_reads = 10 * (double)shape_count(&shape) * (double)side_of(layer);
    shape.rank -= 2;
    return set_output_shape(layer, &shape);
}

static void prepare_det(Layer *layer) {
    layer->shared_floats = side_of(layer) * side_of(layer) * sizeof(Number) / sizeof(float);
}

static double eliminate(Number *matrix, size_t n) {
    double product = 1;
    for (size_t k = 0; k < n && product != 0; k++) {
        size_t pivot = k;
        for (size_t row = k + 1; row < n; row++)
            pivot = fabs(matrix[row * n + k].real) > fabs(matrix[pivot * n + k].real) ? row : pivot;
        for (size_t column = k; column < n; column++) {
            Number upper = matrix[k * n + column];
            matrix[k * n + column] = matrix[pivot * n + column];
            matrix[pivot * n + column] = upper;
        }
        product *= pivot == k ? matrix[k * n + k].real : -matrix[k * n + k].real;
        for (size_t row = k + 1; row < n; row++)
            for (size_t column = k + 1; column < n; column++)
                matrix[row * n + column].real -=
                    matrix[row * n + k].real / matrix[k * n + k].real * matrix[k * n + column].real;
    }
    return product;
}

static bool run_det(const Run *run, Error *) {
    Tensor input = run_input(run, 0), output = run_output(run, 0);
    Number *matrix = (Number *)run->shared_scratch;
    size_t n = side_of(run->layer);
    for (size_t i = 0; i < shape_count(&output.shape); i++) {
        numbers_load(matrix, true, (Strand){&input, (ptrdiff_t)(i * n * n), 1}, n * n);
        tensor_set_real(&output, i, eliminate(matrix, n));
    }
    return true;
}

const Operator op_det = {
    .required_inputs = 1, .infer = infer_det, .prepare = prepare_det, .run = run_det};
