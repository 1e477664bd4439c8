/* The cheapest plan of a chain, by dynamic programming over the layers. A state is the side of the
 * latest layer, and whether the one lossy coding has been used. */
#include <math.h>

#include "plan/search.h"

enum { DEVICE = SIDE_DEVICE, EDGE = SIDE_EDGE, LOSSY = 2, STATES = 4 };

typedef struct {
    double up, lossy_saving, down; /* to change sides just before the layer */
    double results_down;           /* paid if the layer runs on the server */
    uint8_t state_before[STATES];
} Stage;

bool is_chain(const Search *search) {
    const Problem *problem = search->problem;
    for (size_t t = 0; t < problem->tensor_count; t++)
        for (size_t r = 0; r < problem->tensors[t].readers.count; r++)
            if (problem->tensors[t].readers.ids[r] != problem->tensors[t].writer + 1)
                return false;
    for (size_t i = 1; i < problem->layer_count; i++)
        if (search->inputs_start[i] == search->inputs_start[i + 1])
            return false;
    return true;
}

static void price_stages(Stage *stages, const Search *search) {
    for (size_t t = 0; t < search->problem->tensor_count; t++) {
        const PlanTensor *tensor = &search->problem->tensors[t];
        if (tensor->is_result && tensor->writer != NONE)
            stages[tensor->writer].results_down += search->down[t].exact_price;
        if (tensor->readers.count == 0)
            continue;
        Stage *next = &stages[tensor->writer + 1];
        next->up += search->up[t].exact_price;
        next->lossy_saving = MAX(next->lossy_saving, search->up[t].lossy_saving);
        next->down += tensor->is_result ? 0 : search->down[t].exact_price;
    }
}

static void advance(double *least, Stage *stage, const PlanLayer *layer, const Prices *prices) {
    double up = prices->visit + stage->up;
    /* On a tie the earlier row wins, so those from the device come first. */
    const struct {
        uint8_t from, to;
        double price;
    } moves[] = {
        {DEVICE, DEVICE, 0},
        {DEVICE, EDGE, up},
        {DEVICE, EDGE | LOSSY, up - stage->lossy_saving},
        {DEVICE | LOSSY, DEVICE | LOSSY, 0},
        {DEVICE | LOSSY, EDGE | LOSSY, up},
        {EDGE, DEVICE, stage->down},
        {EDGE, EDGE, 0},
        {EDGE | LOSSY, DEVICE | LOSSY, stage->down},
        {EDGE | LOSSY, EDGE | LOSSY, 0},
    };
    double next[STATES] = {INFINITY, INFINITY, INFINITY, INFINITY};
    for (size_t m = 0; m < COUNT_OF(moves); m++) {
        double price = least[moves[m].from] + moves[m].price;
        if (price < next[moves[m].to]) {
            next[moves[m].to] = price;
            stage->state_before[moves[m].to] = moves[m].from;
        }
    }
    double on_device = price_of_layer(prices, layer, SIDE_DEVICE);
    double on_edge = price_of_layer(prices, layer, SIDE_EDGE) + stage->results_down;
    for (int state = 0; state < STATES; state++)
        least[state] = next[state] + (state & EDGE ? on_edge : on_device);
}

bool propose_chain_cut(Search *search, Error *error) {
    const Problem *problem = search->problem;
    Pool pool = {};
    Stage *stages = POOL_NEW(&pool, Stage, problem->layer_count, error);
    if (!stages)
        return false;
    price_stages(stages, search);
    double least[STATES] = {0, INFINITY, INFINITY, INFINITY};
    for (size_t i = 0; i < problem->layer_count; i++)
        advance(least, &stages[i], &problem->layers[i], &search->prices);
    int state = DEVICE;
    for (int other = 1; other < STATES; other++)
        if (least[other] < least[state])
            state = other;
    for (size_t i = problem->layer_count; i-- > 0;) {
        search->sides[i] = state & EDGE;
        state = stages[i].state_before[state];
    }
    search_try_priced(search);
    pool_free(&pool);
    return true;
}
