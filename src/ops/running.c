#include "ops/running.h"

/* Waking another thread, and moving data to its cache, costs about this much. */
enum { SMALLEST_TASK_CYCLES = 4000, TASKS_PER_THREAD = 8 };

typedef struct {
    const Run *run;
    RangeTask *task;
    size_t count, tasks;
} Ranges;

static void run_range(const void *job, size_t task, size_t thread) {
    const Ranges *ranges = job;
    const Run *run = ranges->run;
    ranges->task(run, even_share(ranges->count, ranges->tasks, task),
                 run->thread_scratch + thread * run->thread_stride);
}

void run_in_parallel(const Run *run, RangeTask *task, size_t count, size_t cycles_each) {
    size_t threads = workers_count(run->workers);
    size_t worthwhile = multiply_sizes(count, cycles_each) / SMALLEST_TASK_CYCLES;
    size_t tasks = MIN(MIN(worthwhile, count), threads * TASKS_PER_THREAD);
    if (tasks > threads)
        tasks -= tasks % threads;
    Ranges ranges = {run, task, count, threads == 1 ? 1 : MAX(tasks, 1)};
    workers_run(run->workers, run_range, &ranges, count ? ranges.tasks : 0);
}

Clamp epilogue_clamp(const Layer *layer) {
    Activation activation = layer->epilogue.activation;
    return activation.kind == ACTIVATION_CLAMP ? (Clamp){activation.a, activation.b} : NO_CLAMP;
}

void epilogue_activate(const Layer *layer, float *results, size_t rows, size_t columns,
                       size_t stride) {
    Activation activation = layer->epilogue.activation;
    if (activation.kind != ACTIVATION_NONE && activation.kind != ACTIVATION_CLAMP)
        layer->machine->kernels->activate_rows(activation, results, stride, rows, columns);
}

double cost_of_nothing(const Layer *, Layout) { return 0; }

Tensor run_input(const Run *run, size_t index) {
    const Tensor *input = layer_input(run->layer, index);
    return input ? (Tensor){input->type, input->shape, (void *)run->inputs[index]} : (Tensor){};
}

Tensor run_output(const Run *run, size_t index) {
    Tensor output = run->layer->outputs[index];
    output.data = index < run->layer->node->outputs.count ? run->outputs[index] : nullptr;
    return output;
}

void tensor_repeat_first(const Tensor *tensor) {
    size_t total = tensor_bytes(tensor);
    for (size_t done = type_size(tensor->type); done < total; done *= 2)
        memcpy((char *)tensor->data + done, tensor->data, MIN(done, total - done));
}
