/* Times the planner on synthetic networks, over a range of links. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/sizes.h"
#include "plan/problem.h"

typedef enum { CHAIN, RESNET, INCEPTION, DENSENET, KIND_COUNT } Kind;
enum { CODINGS = 3, DENSE_BLOCK = 48, MOST_READERS = DENSE_BLOCK / 3 + 1, RUNS = 15 };

/* Tensor 0 is the input, and layer i writes tensor i + 1. */
typedef struct {
    Problem problem;
    PlanLayer *layers;
    PlanTensor *tensors;
    Plan plan;
    size_t weight_bytes;
} Network;

static void read_back(Network *network, int layer, int distance) {
    IdList *readers = &network->tensors[layer + 1 - distance].readers;
    readers->ids[readers->count++] = layer;
}

static void connect_layer(Network *network, Kind kind, int layer) {
    int place = layer % (kind == DENSENET ? DENSE_BLOCK : 9);
    /* Four branches of two layers, then their concatenation. */
    bool starts_branch = kind == INCEPTION && place % 2 == 0 && place < 8;
    read_back(network, layer, starts_branch ? place + 1 : 1);
    for (int back = 3; kind == INCEPTION && place == 8 && back < 8; back += 2)
        read_back(network, layer, back);
    if (kind == RESNET && layer % 6 == 5)
        read_back(network, layer, 6);
    for (int back = 4; kind == DENSENET && place % 3 == 0 && back <= place + 1; back += 3)
        read_back(network, layer, back);
}

static Coding coding_of(double bytes, double kept, double seconds_per_byte, bool is_lossy) {
    double seconds = bytes * seconds_per_byte;
    return (Coding){0, is_lossy, bytes * kept, {seconds, seconds / 8}, {seconds / 2, seconds / 16}};
}

/* About half a second on the device, with tensors that shrink and weights that grow. A few layers
 * are no faster on the server. */
static bool build(Network *network, Kind kind, size_t count, Pool *pool, Error *error) {
    *network = (Network){};
    int *readers = POOL_NEW(pool, int, (count + 1) * MOST_READERS, error);
    Coding *codings = POOL_NEW(pool, Coding, (count + 1) * CODINGS, error);
    if (!readers || !codings || !(network->layers = POOL_NEW(pool, PlanLayer, count, error)) ||
        !(network->tensors = POOL_NEW(pool, PlanTensor, count + 1, error)) ||
        !(network->plan.piece_of = POOL_NEW(pool, size_t, count, error)) ||
        !(network->plan.coding_of = POOL_NEW(pool, size_t, count + 1, error)))
        return false;
    for (size_t t = 0; t <= count; t++) {
        double depth = (double)t / (double)count;
        double bytes = t == count ? 4000 : 1e6 * pow(0.02, depth) * (0.2 + drand48());
        Coding *own = codings + t * CODINGS;
        own[0] = coding_of(bytes, 1, 0, false);
        own[1] = coding_of(bytes, 0.65, 1e-8, false);
        own[2] = coding_of(bytes, 0.2, 1e-8, true);
        network->tensors[t] = (PlanTensor){
            (int)t - 1, {readers + t * MOST_READERS}, t == count, (size_t)bytes, own, CODINGS};
        if (t == count)
            break;
        double seconds = drand48() / (double)count;
        network->layers[t] = (PlanLayer){{seconds, seconds * (0.05 + 1.2 * pow(drand48(), 8))},
                                         (size_t)(2e8 * depth * drand48() / (double)count)};
        network->weight_bytes += network->layers[t].weight_bytes;
        connect_layer(network, kind, (int)t);
    }
    network->problem = (Problem){network->layers, count, network->tensors, count + 1};
    return true;
}

/* Unlike the wall clock, this leaves out the time that other programs take. */
static double processor_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }

static int compare_times(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

/* Uplinks run from 1 Mbit/s to 1 Gbit/s. */
static bool print_times(Network *network, Goal goal, Error *error) {
    double times[RUNS];
    goal.power = (Power){2.7, 6.4, 0.28317, 0.13701, 0.13286, 0.119, 0.24};
    network->problem.goal = goal;
    for (int run = 0; run < RUNS; run++) {
        double rate = 125e3 * pow(1000, run / (RUNS - 1.0));
        network->problem.link = (Link){0.01, 0.001, rate, 2 * rate};
        double start = processor_seconds();
        if (!plan_choose(&network->plan, &network->problem, error))
            return false;
        times[run] = 1e3 * (processor_seconds() - start);
    }
    qsort(times, RUNS, sizeof *times, compare_times);
    printf(" %8.3f (%7.2f)", times[RUNS / 2], times[RUNS - 1]);
    return true;
}

static bool print_row(Kind kind, size_t count, Error *error) {
    static const char *const NAMES[] = {"chain", "resnet", "inception", "densenet"};
    Pool pool = {};
    Network network;
    bool ok = build(&network, kind, count, &pool, error);
    const Goal goals[] = {
        {OBJECTIVE_LATENCY},
        {OBJECTIVE_ENERGY},
        {OBJECTIVE_THROUGHPUT},
        {OBJECTIVE_LATENCY, .device_memory = network.weight_bytes / 5 * 4, .data_budget = 40000},
    };
    printf("%-10s %6zu", NAMES[kind], count);
    for (size_t g = 0; ok && g < COUNT_OF(goals); g++)
        ok = print_times(&network, goals[g], error);
    printf("\n");
    pool_free(&pool);
    return ok;
}

int main(void) {
    static const size_t SIZES[] = {60, 200, 500, 1000, 10000};
    printf("Median (and slowest) milliseconds to plan\n%-10s %6s %18s %18s %18s %18s\n", "graph",
           "layers", "latency", "energy", "throughput", "latency, limited");
    for (Kind kind = CHAIN; kind < KIND_COUNT; kind++) {
        for (size_t s = 0; s < COUNT_OF(SIZES); s++) {
            Error error;
            if (!print_row(kind, SIZES[s], &error)) {
                fprintf(stderr, "%s\n", error.message);
                return 1;
            }
        }
    }
    return 0;
}
