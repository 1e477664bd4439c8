#include "predict/regress_solve.h"

#include "predict/regress_fit.h"

/* Solves L x = vector in place, for the first `count` rows of L. */
static void substitute_forwards(const double *lower, size_t stride, double *vector, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const double *row = lower + i * stride;
        vector[i] = (vector[i] - dot_product(row, vector, i)) / row[i];
    }
}

/* By Cholesky's factorisation into L and its transpose. */
void solve_with_ridge(double *matrix, double *vector, size_t size, double ridge) {
    for (size_t i = 0; i < size; i++) {
        double *row = matrix + i * size;
        substitute_forwards(matrix, size, row, i);
        /* Only rounding makes the difference negative. */
        row[i] = sqrt(fmax(row[i] - dot_product(row, row, i), 0) + ridge);
    }
    substitute_forwards(matrix, size, vector, size);
    for (size_t i = size; i-- > 0;) {
        const double *row = matrix + i * size;
        vector[i] /= row[i];
        for (size_t j = 0; j < i; j++)
            vector[j] -= row[j] * vector[i];
    }
}
