/* The linear solver behind LR, RANSAC and KRR. */
#pragma once

#include <stddef.h>

/* Replaces `vector` with the x for which (matrix + ridge I) x = vector. The matrix is size x size
 * and positive semi-definite; only its lower triangle is read, and that is overwritten. The ridge
 * is above zero, so collinear columns and duplicate samples still have one solution. */
void solve_with_ridge(double *matrix, double *vector, size_t size, double ridge);
