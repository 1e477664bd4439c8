/* The gradient of every activation, from the description that its layer gives the kernels. */
#include "train/gradient.h"

enum { CHUNK = 1024 };

static void backward_chunks(const Step *step, const void *, Range chunks, float *) {
    size_t at = chunks.begin * CHUNK, end = MIN(chunks.end * CHUNK, step->output->count);
    Sink sink = step->of_inputs[0];
    step->kernels->training->activation_gradients(
        step->layer->epilogue.activation, step_input(step, 0) + at, step->output->values + at,
        step->of_output + at, sink.data + at, sink.adds, end - at);
}

static void backward_activation(const Step *step) {
    step_in_parallel(step, backward_chunks, nullptr, divide_up(step->output->count, CHUNK),
                     CHUNK / 2);
}

const Gradient gradient_of_activation = {
    .inputs = 1, .reading = READS_EITHER, .works_in_place = true, .backward = backward_activation};
