/* The loops are left to the compiler's vectors, since memory bounds them. So they round alike
 * whichever kernels a machine uses. */
#include "train/optimizer.h"

static const float SQUARE_MOMENTUM = 0.999F, EPSILON = 1e-8F;

enum { TASK_FLOATS = 1 << 16 };

bool optimizer_start(Optimizer *optimizer, OptimizerSettings settings, const Variable *parameters,
                     size_t parameter_count, Pool *pool, Error *error) {
    size_t floats = 0;
    for (size_t p = 0; p < parameter_count; p++)
        floats += parameters[p].count;
    size_t squares = settings.kind == OPTIMIZER_ADAMW ? floats : 0;
    *optimizer = (Optimizer){settings,
                             parameters,
                             parameter_count,
                             .float_count = floats,
                             .velocities = pool_aligned(pool, floats, sizeof(float), error),
                             .squares = pool_aligned(pool, squares, sizeof(float), error),
                             .rate_scales = POOL_NEW(pool, float, parameter_count, error),
                             .keeps_zeros = POOL_NEW(pool, bool, parameter_count, error)};
    if (!optimizer->velocities || !optimizer->squares || !optimizer->rate_scales ||
        !optimizer->keeps_zeros)
        return false;
    memset(optimizer->velocities, 0, floats * sizeof(float));
    memset(optimizer->squares, 0, squares * sizeof(float));
    for (size_t p = 0; p < parameter_count; p++)
        optimizer->rate_scales[p] = 1;
    return true;
}

typedef struct {
    const Optimizer *optimizer;
    float rate;
    float warmth,
        square_correction; /* both averages start from zero, so early ones are too small */
} Descent;

/* What moves one run of weights. */
typedef struct {
    float momentum, rate, kept;
    float largest_held; /* a weight of this size or less stays as it is */
} Move;

/* A dead unit's averages would decay into subnormal numbers, which many CPUs are slow on. */
static float flushed(float x) { return fabsf(x) < 1e-30F ? 0 : x; }

static float moved(Move move, float weight, float change) {
    return fabsf(weight) <= move.largest_held ? weight : weight * move.kept - change;
}

static void step_sgd(Move move, float *restrict values, const float *restrict gradients,
                     float *restrict velocities, size_t count) {
    for (size_t i = 0; i < count; i++) {
        velocities[i] = flushed(move.momentum * velocities[i] + gradients[i]);
        values[i] = moved(move, values[i], move.rate * velocities[i]);
    }
}

static void step_adamw(Move move, float square_correction, float *restrict values,
                       const float *restrict gradients, float *restrict velocities,
                       float *restrict squares, size_t count) {
    for (size_t i = 0; i < count; i++) {
        float gradient = gradients[i];
        velocities[i] = flushed(move.momentum * velocities[i] + (1 - move.momentum) * gradient);
        squares[i] =
            flushed(SQUARE_MOMENTUM * squares[i] + (1 - SQUARE_MOMENTUM) * gradient * gradient);
        values[i] =
            moved(move, values[i],
                  move.rate * velocities[i] / (sqrtf(squares[i] * square_correction) + EPSILON));
    }
}

static void descend_task(const void *job, size_t task, size_t) {
    const Descent *descent = job;
    const Optimizer *optimizer = descent->optimizer;
    Range floats = {task * TASK_FLOATS, (task + 1) * TASK_FLOATS};
    for (size_t p = 0, offset = 0; p < optimizer->parameter_count && offset < floats.end; p++) {
        const Variable *parameter = &optimizer->parameters[p];
        Range run = range_overlap(floats, (Range){offset, offset + parameter->count});
        size_t first = run.begin - offset, count = range_size(run);
        offset += parameter->count;
        if (count == 0)
            continue;
        float rate = descent->rate * optimizer->rate_scales[p];
        Move move = {optimizer->settings.momentum, rate / descent->warmth,
                     1 - rate * optimizer->settings.weight_decay,
                     optimizer->keeps_zeros[p] ? 0 : -1};
        if (optimizer->settings.kind == OPTIMIZER_ADAMW)
            step_adamw(move, descent->square_correction, parameter->values + first,
                       parameter->gradients + first, optimizer->velocities + run.begin,
                       optimizer->squares + run.begin, count);
        else
            step_sgd(move, parameter->values + first, parameter->gradients + first,
                     optimizer->velocities + run.begin, count);
    }
}

void optimizer_step(Optimizer *optimizer, float rate) {
    float steps = (float)++optimizer->steps_taken;
    Descent descent = {optimizer, rate, 1, 1};
    if (optimizer->settings.kind == OPTIMIZER_ADAMW) {
        descent.warmth = 1 - powf(optimizer->settings.momentum, steps);
        descent.square_correction = 1 / (1 - powf(SQUARE_MOMENTUM, steps));
    }
    workers_run(optimizer->workers, descend_task, &descent,
                divide_up(optimizer->float_count, TASK_FLOATS));
}
