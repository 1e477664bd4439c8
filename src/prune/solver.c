#include "prune/solver.h"

/* Inputs are scaled to unit variance, and outputs to about the same as each other. So the size of a
 * weight says what it does, and these constants hold for every layer. */

/* An input that was quiet in the sample may not be elsewhere: each gets this share of the mean. */
constexpr double LEAST_VARIANCE = 0.01;

/* The pull toward the dense weights. It grows where there are few samples for each weight. */
constexpr double LEAST_DAMPING = 0.002;
constexpr double DAMPING_PER_UNKNOWN = 0.3;

/* The pull toward the masked weights. A weak one lets the mask change; a strong one settles it. */
static const float FIRST_PULL = 0.3F, PULL_GROWTH = 3, SURVEY_PULL = 0.5F;
enum { STAGES = 2, STAGE_STEPS = 8, POLISH_STEPS = 6, SURVEY_STEPS = 2 };

typedef struct {
    Regression regression;
    size_t depth, count;
    float pull;
    float *scales; /* of each input */
    float *row_scales;
    float *gram, *inverse; /* the second of gram + pull */
    float *dense, *targets;
    float *sparse, *debt; /* what the mask has taken from each weight so far */
    float *left, *right;  /* scratch */
    Buffer scores;
    Pool pool;
} Solver;

static void multiply(const Solver *solver, const float *weights, const float *square,
                     float *output) {
    size_t depth = solver->depth;
    algebra_multiply(solver->regression.algebra, (Multiplication){weights,
                                                                  depth,
                                                                  {square, depth, 1},
                                                                  solver->regression.weights.rows,
                                                                  depth,
                                                                  depth,
                                                                  output,
                                                                  depth});
}

static double dot(const float *a, const float *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* A quiet output may stand for something that the examples lack, so it counts nearly as much. */
static void find_row_scales(Solver *solver) {
    constexpr double LEAST_SHARE = 0.1;
    WeightMatrix weights = solver->regression.weights;
    multiply(solver, weights.data, solver->gram, solver->right);
    double mean = dot(weights.data, solver->right, solver->count) / (double)weights.rows;
    for (size_t row = 0, first = 0; row < weights.rows; row++, first += solver->depth) {
        double variance = dot(weights.data + first, solver->right + first, solver->depth);
        solver->row_scales[row] =
            (float)(1 / sqrt(LEAST_SHARE + (mean > 0 ? fmax(variance / mean, 0) : 1)));
    }
}

static void normalise(Solver *solver) {
    const Regression *regression = &solver->regression;
    size_t depth = solver->depth;
    float *gram = solver->gram, *scales = solver->scales;
    double trace = 0;
    for (size_t k = 0; k < depth; k++)
        trace += fmaxf(gram[k * depth + k], 0);
    float floor = (float)fmax(LEAST_VARIANCE * trace / (double)depth,
                              regression->covariance.rounding + 1e-20);
    float damping = (float)(LEAST_DAMPING + DAMPING_PER_UNKNOWN * (double)depth /
                                                (double)regression->covariance.samples);
    for (size_t k = 0; k < depth; k++)
        scales[k] = sqrtf(fmaxf(gram[k * depth + k], 0) + floor);
    for (size_t k = 0; k < depth; k++) {
        for (size_t j = 0; j < depth; j++)
            gram[k * depth + j] /= scales[k] * scales[j];
        gram[k * depth + k] = 1 + damping;
    }
    const float *targets = regression->covariance.targets;
    for (size_t row = 0, i = 0; row < regression->weights.rows; row++) {
        float scale = solver->row_scales[row];
        for (size_t k = 0; k < depth; k++, i++) {
            float weight = regression->weights.data[i];
            solver->dense[i] = scale * weight * scales[k];
            if (targets)
                solver->targets[i] =
                    scale * (targets[i] + floor * weight) / scales[k] + damping * solver->dense[i];
        }
    }
    if (!targets)
        multiply(solver, solver->dense, gram, solver->targets);
}

static bool solver_start(Solver *solver, Regression regression, Error *error) {
    size_t depth = matrix_depth(regression.weights), count = matrix_count(regression.weights);
    *solver = (Solver){regression, depth, count, .gram = regression.covariance.inputs};
    float **arrays[] = {&solver->scales, &solver->row_scales, &solver->dense, &solver->targets,
                        &solver->sparse, &solver->debt,       &solver->right};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        if (!(*arrays[i] = pool_aligned(&solver->pool, count, sizeof(float), error)))
            return false;
    solver->inverse = pool_aligned(&solver->pool, depth * depth, sizeof(float), error);
    solver->left = pool_aligned(&solver->pool, MAX(count, depth * depth), sizeof(float), error);
    if (!solver->inverse || !solver->left)
        return false;
    find_row_scales(solver);
    normalise(solver);
    return true;
}

static void solver_free(Solver *solver) {
    buffer_free(&solver->scores);
    pool_free(&solver->pool);
}

static void restart(const Solver *solver) {
    memcpy(solver->sparse, solver->dense, solver->count * sizeof(float));
    memset(solver->debt, 0, solver->count * sizeof(float));
}

static void set_pull(Solver *solver, float pull) {
    size_t depth = solver->depth;
    for (size_t i = 0; i < solver->count; i++)
        solver->debt[i] *= solver->pull / pull;
    solver->pull = pull;
    memcpy(solver->inverse, solver->gram, depth * depth * sizeof(float));
    for (size_t k = 0; k < depth; k++)
        solver->inverse[k * depth + k] += pull;
    algebra_invert(solver->regression.algebra, solver->inverse, solver->left, depth);
}

static bool fit_and_mask(Solver *solver, Pattern pattern, double sparsity, Error *error) {
    float *sparse = solver->sparse, *debt = solver->debt, pull = solver->pull;
    for (size_t i = 0; i < solver->count; i++)
        solver->left[i] = solver->targets[i] + pull * (sparse[i] - debt[i]);
    multiply(solver, solver->left, solver->inverse, solver->right);
    /* What was pruned before stays so. */
    for (size_t i = 0; i < solver->count; i++) {
        debt[i] += solver->right[i];
        sparse[i] = solver->dense[i] == 0 ? 0 : debt[i];
    }
    WeightMatrix matrix = solver->regression.weights;
    matrix.data = sparse;
    if (!mask_smallest(&matrix, 1, pattern, sparsity, &solver->scores, error))
        return false;
    for (size_t i = 0; i < solver->count; i++)
        debt[i] -= sparse[i];
    return true;
}

/* One step of conjugate gradients for a row, whose zeros are those of `residual`'s mask. */
static void polish_row(const Solver *solver, size_t first, float *residual, float *direction,
                       const float *curved) {
    size_t depth = solver->depth;
    float *weights = solver->sparse + first;
    double before = dot(residual, residual, depth), curvature = dot(direction, curved, depth);
    if (!(curvature > 1e-30))
        return;
    float length = (float)(before / curvature);
    for (size_t k = 0; k < depth; k++) {
        residual[k] = weights[k] == 0 ? 0 : residual[k] - length * curved[k];
        weights[k] += length * direction[k];
    }
    float kept = (float)(dot(residual, residual, depth) / fmax(before, 1e-30));
    for (size_t k = 0; k < depth; k++)
        direction[k] = weights[k] == 0 ? 0 : residual[k] + kept * direction[k];
}

/* The best values for the final mask. */
static void polish(const Solver *solver) {
    float *residual = solver->debt, *direction = solver->left, *curved = solver->right;
    multiply(solver, solver->sparse, solver->gram, curved);
    for (size_t i = 0; i < solver->count; i++)
        direction[i] = residual[i] = solver->sparse[i] == 0 ? 0 : solver->targets[i] - curved[i];
    for (int step = 0; step < POLISH_STEPS; step++) {
        multiply(solver, direction, solver->gram, curved);
        for (size_t first = 0; first < solver->count; first += solver->depth)
            polish_row(solver, first, residual + first, direction + first, curved + first);
    }
}

static bool write_weights(const Solver *solver, Error *error) {
    WeightMatrix weights = solver->regression.weights;
    for (size_t row = 0, i = 0; row < weights.rows; row++) {
        float scale = solver->row_scales[row];
        for (size_t k = 0; k < solver->depth; k++, i++)
            if (!isfinite(weights.data[i] = solver->sparse[i] / (scale * solver->scales[k])))
                return INVALID(error, "its inputs or weights are too large to refit");
    }
    return true;
}

static bool solve(Solver *solver, Pattern pattern, double sparsity, Error *error) {
    restart(solver);
    Ramp ramp = {RAMP_POLYNOMIAL, .end_step = STAGE_STEPS, .frequency = 1, .power = 3};
    for (size_t step = 0; sparsity > 0 && step / STAGE_STEPS < STAGES; step++) {
        if (step % STAGE_STEPS == 0)
            set_pull(solver, step ? solver->pull * PULL_GROWTH : FIRST_PULL);
        double share = ramp_share(&ramp, MIN(step + 1, ramp.end_step));
        if (!fit_and_mask(solver, pattern, share * sparsity, error))
            return false;
    }
    polish(solver);
    return write_weights(solver, error);
}

bool solver_prune(Regression regression, Pattern pattern, double sparsity, Error *error) {
    Solver solver;
    bool ok = solver_start(&solver, regression, error) && solve(&solver, pattern, sparsity, error);
    solver_free(&solver);
    return ok;
}

static double squared_error(const Solver *solver) {
    for (size_t i = 0; i < solver->count; i++)
        solver->left[i] = solver->sparse[i] - solver->dense[i];
    multiply(solver, solver->left, solver->gram, solver->right);
    return dot(solver->left, solver->right, solver->count);
}

bool solver_survey(Regression regression, const SurveyGrid *grid, double *errors, Error *error) {
    Solver solver;
    bool ok = solver_start(&solver, regression, error);
    if (ok) {
        restart(&solver);
        set_pull(&solver, SURVEY_PULL);
    }
    for (size_t p = 0; ok && p < grid->pattern_count; p++) {
        restart(&solver);
        for (size_t s = 0; ok && s < grid->sparsity_count; s++) {
            for (int step = 0; ok && step < SURVEY_STEPS; step++)
                ok = fit_and_mask(&solver, grid->patterns[p], grid->sparsities[s], error);
            *errors++ += squared_error(&solver);
            ok = ok && (p > 0 || s != grid->kept_level || write_weights(&solver, error));
        }
    }
    solver_free(&solver);
    return ok;
}
