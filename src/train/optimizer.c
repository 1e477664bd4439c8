#include "train/optimizer.h"

static const float SQUARE_MOMENTUM = 0.999F, EPSILON = 1e-8F;

bool optimizer_start(Optimizer *optimizer, OptimizerSettings settings, const Variable *parameters,
                     size_t parameter_count, Pool *pool, Error *error) {
    size_t floats = 0;
    for (size_t p = 0; p < parameter_count; p++)
        floats += parameters[p].count;
    size_t squares = settings.kind == OPTIMIZER_ADAMW ? floats : 0;
    *optimizer = (Optimizer){settings, parameters, parameter_count,
                             .velocities = POOL_NEW(pool, float, floats, error),
                             .squares = POOL_NEW(pool, float, squares, error)};
    return optimizer->velocities && optimizer->squares;
}

/* A dead unit's averages would decay into subnormal numbers, which many CPUs are slow on. */
static float flushed(float x) { return fabsf(x) < 1e-30F ? 0 : x; }

static void step_sgd(const Optimizer *optimizer, Variable parameter, size_t offset, float rate) {
    float momentum = optimizer->settings.momentum, *velocities = optimizer->velocities + offset;
    for (size_t i = 0; i < parameter.count; i++) {
        velocities[i] = flushed(momentum * velocities[i] + parameter.gradients[i]);
        parameter.values[i] -= rate * velocities[i];
    }
}

static void step_adamw(const Optimizer *optimizer, Variable parameter, size_t offset, float rate) {
    float momentum = optimizer->settings.momentum, steps = (float)optimizer->steps_taken;
    float *velocities = optimizer->velocities + offset, *squares = optimizer->squares + offset;
    /* Both averages start from zero, which makes the early ones too small. */
    float corrected_rate = rate / (1 - powf(momentum, steps));
    float square_correction = 1 / (1 - powf(SQUARE_MOMENTUM, steps));
    for (size_t i = 0; i < parameter.count; i++) {
        float gradient = parameter.gradients[i];
        velocities[i] = flushed(momentum * velocities[i] + (1 - momentum) * gradient);
        squares[i] =
            flushed(SQUARE_MOMENTUM * squares[i] + (1 - SQUARE_MOMENTUM) * gradient * gradient);
        parameter.values[i] -=
            corrected_rate * velocities[i] / (sqrtf(squares[i] * square_correction) + EPSILON);
    }
}

void optimizer_step(Optimizer *optimizer, float rate) {
    optimizer->steps_taken++;
    float kept = 1 - rate * optimizer->settings.weight_decay;
    for (size_t p = 0, offset = 0; p < optimizer->parameter_count; p++) {
        Variable parameter = optimizer->parameters[p];
        for (size_t i = 0; i < parameter.count; i++)
            parameter.values[i] *= kept;
        if (optimizer->settings.kind == OPTIMIZER_ADAMW)
            step_adamw(optimizer, parameter, offset, rate);
        else
            step_sgd(optimizer, parameter, offset, rate);
        offset += parameter.count;
    }
}
