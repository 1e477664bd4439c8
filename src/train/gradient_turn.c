/* A change of layout, whose gradient is the change back. With one row, it is a copy. */
#include "train/gradient.h"

typedef struct {
    Turn turn;
    const float *from;
    float *to;
} Turning;

static void turn_images(const Step *step, const void *job, Range images, float *) {
    const Turning *turning = job;
    size_t rows = turning->turn.rows, columns = turning->turn.columns, size = rows * columns;
    for (size_t at = images.begin * size; at < images.end * size; at += size)
        step->kernels->transpose(turning->from + at, columns, rows, columns, turning->to + at,
                                 rows);
}

static void turn_all(const Step *step, Turn turn, const float *from, float *to) {
    step_in_parallel(step, turn_images, &(Turning){turn, from, to}, turn.batch,
                     turn.rows * turn.columns / 2);
}

static bool prepare_turn(Step *step, Pool *, Error *) {
    step_reserve(step, step->inputs[0]->has_gradients ? step->output->count : 0, 0);
    return true;
}

static void forward_turn(const Step *step) {
    turn_all(step, *(const Turn *)step->state, step_input(step, 0), step->output->values);
}

static void backward_turn(const Step *step) {
    const Turn *turn = step->state;
    Sink sink = step->of_inputs[0];
    float *turned = sink.adds ? step->space->shared_scratch : sink.data;
    turn_all(step, (Turn){turn->batch, turn->columns, turn->rows}, step->of_output, turned);
    step_pour(step, sink, turned, step->output->count, 1);
}

const Gradient gradient_of_turn = {.inputs = 1,
                                   .state_size = sizeof(Turn),
                                   .prepare = prepare_turn,
                                   .forward = forward_turn,
                                   .backward = backward_turn};
