/* The planner's entry points: they check what they are given, and hand it on. */
#include "plan/search.h"

/* Local search scores about this many layers in all, so that its time hardly depends on size. */
enum { TRIAL_LAYERS = 16000, LEAST_TRIALS = 16 };

static bool check_tensor(const Problem *problem, size_t t, Error *error) {
    const PlanTensor *tensor = &problem->tensors[t];
    if (tensor->coding_count == 0 || tensor->codings[0].is_lossy)
        return INVALID(error, "tensor %zu needs an exact coding first", t);
    if (tensor->writer != NONE && (size_t)tensor->writer >= problem->layer_count)
        return INVALID(error, "tensor %zu is written by layer %d, which does not exist", t,
                       tensor->writer);
    for (size_t r = 0; r < tensor->readers.count; r++) {
        int reader = tensor->readers.ids[r];
        if (reader <= tensor->writer || (size_t)reader >= problem->layer_count)
            return INVALID(error, "tensor %zu is read by layer %d, which is not a later layer", t,
                           reader);
    }
    return true;
}

static bool check_problem(const Problem *problem, Error *error) {
    if (!(problem->link.up_rate > 0 && problem->link.down_rate > 0))
        return INVALID(error, "the link's rates must be above zero");
    for (size_t t = 0; t < problem->tensor_count; t++)
        if (!check_tensor(problem, t, error))
            return false;
    return true;
}

static bool check_pieces(const Plan *plan, const Problem *problem, Error *error) {
    for (size_t t = 0; t < problem->tensor_count; t++) {
        const PlanTensor *tensor = &problem->tensors[t];
        for (size_t r = 0; r < tensor->readers.count; r++)
            if (plan->piece_of[tensor->readers.ids[r]] < piece_of_writer(tensor, plan->piece_of))
                return INVALID(error, "layer %d is in an earlier piece than layer %d, its input",
                               tensor->readers.ids[r], tensor->writer);
    }
    return true;
}

static bool check_codings(const Plan *plan, const Estimator *estimator, Error *error) {
    for (size_t c = 0; c < estimator->crossing_count; c++) {
        size_t t = estimator->crossings[c].tensor;
        if (plan->coding_of[t] >= estimator->problem->tensors[t].coding_count)
            return INVALID(error, "tensor %zu has no coding %zu", t, plan->coding_of[t]);
    }
    return true;
}

static bool place_plan(Estimator *estimator, const Plan *plan, const Problem *problem, Pool *pool,
                       Error *error) {
    if (!check_problem(problem, error) || !check_pieces(plan, problem, error) ||
        !estimator_start(estimator, problem, count_pieces(plan->piece_of, problem->layer_count),
                         pool, error))
        return false;
    estimator_place(estimator, plan->piece_of);
    return true;
}

bool plan_choose(Plan *plan, const Problem *problem, Error *error) {
    size_t trials = MAX(LEAST_TRIALS, TRIAL_LAYERS / MAX(problem->layer_count, 1));
    return check_problem(problem, error) && plan_search(plan, problem, trials, error);
}

bool plan_complete(Plan *plan, const Problem *problem, Error *error) {
    Pool pool = {};
    Estimator estimator;
    CodingChooser codings;
    bool ok = place_plan(&estimator, plan, problem, &pool, error) &&
              codings_start(&codings, &estimator, &pool, error);
    if (ok) {
        codings_choose(&codings, nullptr);
        for (size_t t = 0; t < problem->tensor_count; t++)
            plan->coding_of[t] = codings.coding_of[t];
        plan->piece_count = count_pieces(plan->piece_of, problem->layer_count);
        plan->estimate = estimate_in_full(&estimator, plan);
    }
    pool_free(&pool);
    return ok;
}

bool plan_estimate(Plan *plan, const Problem *problem, Error *error) {
    Pool pool = {};
    Estimator estimator;
    bool ok = place_plan(&estimator, plan, problem, &pool, error) &&
              check_codings(plan, &estimator, error);
    if (ok)
        plan->estimate = estimate_in_full(&estimator, plan);
    pool_free(&pool);
    return ok;
}
