/* The cheapest plan of any graph, by minimum cuts.
 *
 * The free cut gives each layer either side. It knows nothing of visits, so it is a lower bound,
 * and is exact when its answer makes at most one. Otherwise the layered cut finds the best plan
 * with one visit. That charges a tensor that bypasses the server as if it went through it, since a
 * minimum cut cannot express the difference. */
#include <math.h>

#include "base/min_cut.h"
#include "plan/search.h"

enum { DEVICE = MIN_CUT_FIRST_SIDE };

typedef struct {
    Search *search;
    bool *on_second;
    bool *is_settled; /* for each tensor: whether the plans where it is lossy have been tried */
    int only_lossy;   /* NONE lets every tensor be lossy that is not settled */
    int *shifted_readers;
    bool is_exact;
} Cutter;

static double up_price(const Cutter *cutter, size_t tensor) {
    const Quote *quote = &cutter->search->up[tensor];
    bool is_lossy = cutter->only_lossy == NONE ? !cutter->is_settled[tensor]
                                               : cutter->only_lossy == (int)tensor;
    return fmax(quote->exact_price - (is_lossy ? quote->lossy_saving : 0), 0);
}

/* A result comes down whoever reads it, so that is part of its writer's price. */
static double readers_down_price(const Search *search, size_t t) {
    const PlanTensor *tensor = &search->problem->tensors[t];
    return tensor->is_result || tensor->writer == NONE ? 0 : search->down[t].exact_price;
}

static bool try_free_cut(Cutter *cutter, Error *error) {
    Search *search = cutter->search;
    const Problem *problem = search->problem;
    int count = (int)problem->layer_count;
    MinCut cut = min_cut_start(count);
    for (int i = 0; i < count; i++)
        min_cut_item_costs(&cut, i,
                           price_of_layer(&search->prices, &problem->layers[i], SIDE_DEVICE),
                           price_of_layer(&search->prices, &problem->layers[i], SIDE_EDGE));
    for (size_t t = 0; t < problem->tensor_count; t++) {
        const PlanTensor *tensor = &problem->tensors[t];
        min_cut_transfer(&cut, tensor->writer == NONE ? DEVICE : tensor->writer,
                         tensor->readers.ids, tensor->readers.count, up_price(cutter, t),
                         readers_down_price(search, t));
        if (tensor->is_result && tensor->writer != NONE)
            min_cut_item_costs(&cut, tensor->writer, 0, search->down[t].exact_price);
    }
    if (!min_cut_solve(&cut, cutter->on_second, count, error))
        return false;
    for (int i = 0; i < count; i++)
        search->sides[i] = cutter->on_second[i];
    search_try_priced(search);
    return true;
}

static void add_layered_tensor(MinCut *cut, const Cutter *cutter, size_t t) {
    const Search *search = cutter->search;
    const PlanTensor *tensor = &search->problem->tensors[t];
    int count = (int)search->problem->layer_count, writer = tensor->writer;
    IdList readers = tensor->readers;
    min_cut_transfer(cut, writer == NONE ? DEVICE : writer, readers.ids, readers.count,
                     up_price(cutter, t), writer == NONE ? 0 : INFINITY);
    if (writer == NONE)
        return;
    for (size_t r = 0; r < readers.count; r++)
        cutter->shifted_readers[r] = count + readers.ids[r];
    min_cut_transfer(cut, count + writer, cutter->shifted_readers, readers.count,
                     readers_down_price(search, t), INFINITY);
    if (tensor->is_result)
        min_cut_item_costs(cut, count + writer, search->down[t].exact_price, 0);
}

/* Layer i has two items: i says that it runs after the upload, count + i after the download. */
static bool try_layered_cut(Cutter *cutter, Error *error) {
    Search *search = cutter->search;
    const Problem *problem = search->problem;
    int count = (int)problem->layer_count;
    MinCut cut = min_cut_start(2 * count);
    for (int i = 0; i < count; i++) {
        double on_device = price_of_layer(&search->prices, &problem->layers[i], SIDE_DEVICE);
        double on_edge = price_of_layer(&search->prices, &problem->layers[i], SIDE_EDGE);
        double saving = fmax(on_device - on_edge, 0);
        min_cut_pair_cost(&cut, i, count + i, INFINITY);
        min_cut_pair_cost(&cut, count + i, i, fmax(on_edge - on_device, 0));
        min_cut_item_costs(&cut, i, saving, 0);
        min_cut_item_costs(&cut, count + i, 0, saving);
    }
    for (size_t t = 0; t < problem->tensor_count; t++)
        add_layered_tensor(&cut, cutter, t);
    if (!min_cut_solve(&cut, cutter->on_second, 2 * count, error))
        return false;
    for (int i = 0; i < count; i++)
        search->sides[i] = cutter->on_second[i] && !cutter->on_second[count + i];
    search_try_priced(search);
    return true;
}

static bool try_cuts(Cutter *cutter, int only_lossy, Error *error) {
    cutter->only_lossy = only_lossy;
    if (!try_free_cut(cutter, error))
        return false;
    if (cutter->search->estimator.visits <= 1)
        return true;
    /* Once is enough: no proof is left to finish, and the layered cut is the dearer one. */
    bool is_first = cutter->is_exact;
    cutter->is_exact = false;
    const Search *search = cutter->search;
    bool minds_visits =
        search->prices.visit > 0 || search->problem->goal.objective != OBJECTIVE_THROUGHPUT;
    return !is_first || !minds_visits || try_layered_cut(cutter, error);
}

/* If the latest cut counted on several lossy tensors, the one that saves most; otherwise NONE. */
static int contested_lossy_tensor(const Cutter *cutter) {
    const Search *search = cutter->search;
    size_t count = 0;
    int most = NONE;
    for (size_t c = 0; c < search->estimator.crossing_count; c++) {
        size_t t = search->estimator.crossings[c].tensor;
        double saving = search->up[t].lossy_saving;
        if (!may_be_lossy(search->estimator.crossings[c]) || cutter->is_settled[t] || saving == 0)
            continue;
        if (count++ == 0 || saving > search->up[most].lossy_saving)
            most = (int)t;
    }
    return count > 1 ? most : NONE;
}

/* Lets every tensor be lossy. While several are, splits the plans in two: those where one of them
 * is the lossy tensor, and those where it is not. */
static bool try_lossy_choices(Cutter *cutter, size_t cut_limit, Error *error) {
    for (size_t cuts = 1; try_cuts(cutter, NONE, error); cuts += 2) {
        int tensor = contested_lossy_tensor(cutter);
        if (tensor == NONE || cuts + 2 > cut_limit) {
            cutter->is_exact &= tensor == NONE;
            return true;
        }
        if (!try_cuts(cutter, tensor, error))
            return false;
        cutter->is_settled[tensor] = true;
    }
    return false;
}

bool propose_graph_cuts(Search *search, size_t cut_limit, bool *is_exact, Error *error) {
    const Problem *problem = search->problem;
    size_t most_readers = 0;
    for (size_t t = 0; t < problem->tensor_count; t++)
        most_readers = MAX(most_readers, problem->tensors[t].readers.count);
    Pool pool = {};
    Cutter cutter = {.search = search, .is_exact = true};
    bool ok = (cutter.on_second = POOL_NEW(&pool, bool, 2 * problem->layer_count, error)) &&
              (cutter.is_settled = POOL_NEW(&pool, bool, problem->tensor_count, error)) &&
              (cutter.shifted_readers = POOL_NEW(&pool, int, most_readers, error)) &&
              try_lossy_choices(&cutter, cut_limit, error);
    *is_exact = cutter.is_exact;
    pool_free(&pool);
    return ok;
}
