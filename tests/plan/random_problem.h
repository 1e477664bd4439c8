/* Small seeded problems, with costs spread widely enough that every kind of plan wins somewhere. */
#pragma once

#include <math.h>
#include <string.h>

#include "base/sizes.h"
#include "plan/problem.h"

enum { MAX_LAYERS = 14, MAX_TENSORS = 2 * MAX_LAYERS + 2, MAX_READERS = 3 * MAX_LAYERS };
enum { MAX_CODINGS = 3 };

typedef struct {
    Problem problem;
    PlanLayer layers[MAX_LAYERS];
    PlanTensor tensors[MAX_TENSORS];
    int readers[MAX_TENSORS][MAX_READERS];
    Coding codings[MAX_TENSORS][MAX_CODINGS];
} Sample;

static uint64_t random_state;

static double uniform(void) {
    uint64_t bits = random_state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return (double)((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

static bool chance(double probability) { return uniform() < probability; }
static size_t below(size_t limit) { return (size_t)(uniform() * (double)limit); }
static double spread(double low, double high) { return low * pow(high / low, uniform()); }

static Coding random_coding(double bytes, bool is_lossy) {
    return (Coding){.is_lossy = is_lossy,
                    .bytes = floor(bytes),
                    .encode_seconds = {spread(1e-4, 1e-2), spread(1e-5, 2e-3)},
                    .decode_seconds = {spread(1e-4, 1e-2), spread(1e-5, 2e-3)}};
}

static void add_tensor(Sample *sample, int writer) {
    size_t t = sample->problem.tensor_count++, count = 0;
    double bytes = floor(spread(1e3, 1e6));
    Coding *codings = sample->codings[t];
    codings[count++] = (Coding){.bytes = bytes};
    if (chance(0.25))
        codings[count++] = random_coding(bytes * spread(0.3, 1), false);
    if (chance(0.25))
        codings[count++] = random_coding(bytes * spread(0.05, 0.5), true);
    sample->tensors[t] =
        (PlanTensor){writer, {sample->readers[t], 0}, chance(0.05), (size_t)bytes, codings, count};
}

static void add_reader(Sample *sample, size_t tensor, size_t layer) {
    sample->readers[tensor][sample->tensors[tensor].readers.count++] = (int)layer;
}

static void random_problem(Sample *sample, size_t layer_count, bool is_chain) {
    Problem *problem = &sample->problem;
    *problem = (Problem){sample->layers, layer_count, sample->tensors};
    double speedup = spread(1, 30);
    for (size_t i = 0, latest = 0; i <= layer_count; i++) {
        for (int outputs = 1 + chance(0.1); outputs > 0; outputs--)
            add_tensor(sample, (int)i - 1);
        if (i == layer_count)
            break;
        double seconds = spread(1e-3, 1e-1);
        sample->layers[i] =
            (PlanLayer){{seconds, seconds / speedup * spread(0.2, 5)}, (size_t)spread(1e3, 3e6)};
        size_t count = problem->tensor_count;
        for (; is_chain && latest < count; latest++)
            add_reader(sample, latest, i);
        for (size_t inputs = is_chain ? 0 : 1 + below(2) + chance(0.1); inputs > 0; inputs--)
            add_reader(sample, count - 1 - below(chance(0.7) ? MIN(count, 2) : count), i);
    }
    for (size_t t = 0; t < problem->tensor_count; t++)
        sample->tensors[t].is_result |= sample->tensors[t].readers.count == 0 && chance(0.9);
    problem->link = (Link){
        chance(0.2) ? 0 : spread(1e-4, 5e-2), chance(0.5) ? 0 : spread(1e-4, 1e-2),
        chance(0.03) ? INFINITY : spread(3e5, 1e8), chance(0.03) ? INFINITY : spread(1e6, 1e8)};
    static const Power WIFI = {2.7, 6.4, 0.28317, 0.13701, 0.13286, 0.119, 0.24};
    static const Power LTE = {2.7, 6.4, 0.43839, 0.05197, 1.28804, 1.06, 11.6};
    problem->goal.power = chance(0.7) ? WIFI : LTE;
    problem->goal.power.idle *= spread(0.03, 1);
    problem->goal.power.busy *= spread(1, 10);
}
