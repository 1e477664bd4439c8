/* The planner against brute force. An argument multiplies the number of samples. */
#include <stdio.h>

#include "brute_force.h"
#include "plan/search.h"
#include "unit.h"

static const double EXACT = 1e-9, NEAR = 0.05;
static size_t sample_scale = 1;

enum { STAYING = 1, MEMORY = 2, BUDGET = 4, DEADLINE = 8, INTERVAL = 16, EVERY_LIMIT = 31 };

typedef struct {
    size_t piece_of[MAX_LAYERS], coding_of[MAX_TENSORS];
    Plan plan;
} Answer;

static Plan *blank_plan(Answer *answer) {
    memset(answer, 0x55, sizeof *answer);
    answer->plan = (Plan){.piece_of = answer->piece_of, .coding_of = answer->coding_of};
    return &answer->plan;
}

static void assert_close(double actual, double expected) {
    if (!(fabs(actual - expected) <= EXACT * fabs(expected)))
        fail_msg("%.12g is not %.12g", actual, expected);
}

static void set_goal(Sample *sample, Objective objective, unsigned limits) {
    Problem *problem = &sample->problem;
    Trial local = start_trial(problem);
    double seconds = cost_of(&local, problem).seconds;
    problem->goal.objective = objective;
    for (size_t i = 0; limits & STAYING && i < problem->layer_count; i++)
        sample->layers[i].stays_on_device = chance(0.2);
    if (limits & MEMORY)
        problem->goal.device_memory = (size_t)((double)local.memory * spread(0.3, 1.1));
    if (limits & BUDGET)
        problem->goal.data_budget = (size_t)spread(1e4, 2e6);
    if (limits & DEADLINE)
        problem->goal.deadline_seconds = seconds * spread(0.3, 1.2);
    if (limits & INTERVAL)
        problem->goal.interval_seconds = spread(0.03, 3);
}

/* Checks that the plan is what it says it is, and returns its cost by the second model. */
static Estimate checked_cost(const Plan *plan, const Problem *problem) {
    unsigned on_edge = 0;
    size_t last_piece = 0;
    for (size_t i = 0; i < problem->layer_count; i++) {
        on_edge |= (unsigned)(plan->piece_of[i] % 2) << i;
        last_piece = MAX(last_piece, plan->piece_of[i]);
    }
    Trial trial = start_trial(problem);
    place(&trial, problem, on_edge);
    assert_memory_equal(plan->piece_of, trial.piece_of, problem->layer_count * sizeof(size_t));
    assert_int_equal(plan->piece_count, last_piece + 1);
    memcpy(trial.coding_of, plan->coding_of, problem->tensor_count * sizeof(size_t));
    Estimate cost = cost_of(&trial, problem);
    assert_close(plan->estimate.seconds, cost.seconds);
    assert_close(plan->estimate.joules, cost.joules);
    assert_close(plan->estimate.period_seconds, cost.period_seconds);
    assert_close(plan->estimate.score, cost.score);
    assert_close(plan->estimate.bytes_up, cost.bytes_up);
    assert_close(plan->estimate.bytes_down, cost.bytes_down);
    assert_int_equal(plan->estimate.visits, cost.visits);
    assert_int_equal(plan->estimate.device_memory, trial.memory);
    assert_int_equal(plan->estimate.is_feasible, cost.is_feasible);
    return cost;
}

/* INFINITY for a broken limit or a missed deadline that the best plan keeps to. */
static double gap_between(const Estimate *cost, const Estimate *best, const Goal *goal) {
    if (!cost->is_feasible || !best->is_feasible)
        return cost->is_feasible == best->is_feasible ? 0 : INFINITY;
    if (misses_deadline(best, goal))
        return fabs(cost->seconds / best->seconds - 1);
    return misses_deadline(cost, goal) ? INFINITY : fabs(cost->score / best->score - 1);
}

static double gap_of_choice(const Problem *problem, bool searches_locally) {
    Answer answer;
    Error error;
    Plan *plan = blank_plan(&answer);
    Estimate cost = {}, best = brute_force(problem);
    if (searches_locally ? plan_choose(plan, problem, &error)
                         : plan_search(plan, problem, 0, &error)) {
        cost = checked_cost(plan, problem);
        assert_true(cost.is_feasible);
    }
    return gap_between(&cost, &best, &problem->goal);
}

/* Returns how many samples are further from the best than they may be. */
static size_t survey(Range sizes, size_t samples, bool is_chain, Objective objective,
                     unsigned limits) {
    static const char *const NAMES[] = {"latency", "throughput", "energy"};
    bool adds_up = is_chain && objective != OBJECTIVE_THROUGHPUT && (limits & ~STAYING) == 0;
    size_t optimal = 0, too_far = 0;
    double worst = 0;
    samples *= sample_scale;
    random_state = ((sizes.begin * 2 + is_chain) * 3 + objective) * 32 + limits;
    for (size_t s = 0; s < samples; s++) {
        Sample sample;
        random_problem(&sample, sizes.begin + below(range_size(sizes)), is_chain);
        set_goal(&sample, objective, limits);
        double gap = gap_of_choice(&sample.problem, !adds_up);
        worst = MAX(worst, gap);
        optimal += gap <= EXACT;
        too_far += !(gap <= (adds_up ? EXACT : NEAR));
    }
    printf("%s, %-10s limits %2u: %zu of %zu optimal, %zu too far, worst gap %.2f%%\n",
           is_chain ? "chain" : "graph", NAMES[objective], limits, optimal, samples, too_far,
           100 * worst);
    return too_far;
}

static void survey_every_goal(Range sizes, size_t samples) {
    static const unsigned LIMITS[] = {0, STAYING, MEMORY, BUDGET, DEADLINE | INTERVAL, EVERY_LIMIT};
    size_t too_far = 0;
    for (int is_chain = 0; is_chain < 2; is_chain++)
        for (Objective objective = OBJECTIVE_LATENCY; objective <= OBJECTIVE_ENERGY; objective++)
            for (size_t l = 0; l < COUNT_OF(LIMITS); l++)
                too_far += survey(sizes, samples, is_chain, objective, LIMITS[l]);
    assert_int_equal(too_far, 0);
}

static void small_problems_match_brute_force(void **) { survey_every_goal((Range){1, 9}, 300); }

/* The planner tries every placement of ten layers or fewer, so only these test its heuristics. */
static void larger_problems_match_brute_force(void **) { survey_every_goal((Range){11, 13}, 25); }

static void the_minimum_cut_alone_is_exact_where_costs_add_up(void **) {
    size_t proved = 0, samples = 2000 * sample_scale;
    random_state = 1;
    for (size_t s = 0; s < samples; s++) {
        Sample sample;
        random_problem(&sample, 2 + below(7), false);
        set_goal(&sample, s % 2 ? OBJECTIVE_ENERGY : OBJECTIVE_LATENCY, chance(0.3) ? STAYING : 0);
        Pool pool = {};
        Search search;
        Error error;
        bool is_exact = false;
        assert_true(search_start(&search, &sample.problem, &pool, &error));
        search_set_prices(&search, prices_of_objective(&sample.problem));
        assert_true(propose_graph_cuts(&search, SIZE_MAX, &is_exact, &error));
        if (is_exact)
            assert_close(search.best.score, brute_force(&sample.problem).score);
        proved += is_exact;
        pool_free(&pool);
    }
    assert_true(proved > samples * 3 / 4);
}

static void a_pinned_cut_gets_its_best_codings(void **) {
    random_state = 2;
    for (size_t s = 0; s < 5000 * sample_scale; s++) {
        Sample sample;
        const Problem *problem = &sample.problem;
        random_problem(&sample, 1 + below(8), chance(0.3));
        set_goal(&sample, (Objective)below(3), (unsigned)below(EVERY_LIMIT + 1));
        Trial trial = start_trial(problem);
        place(&trial, problem, (unsigned)below((size_t)1 << problem->layer_count));
        Answer answer;
        Error error;
        Plan *plan = blank_plan(&answer);
        memcpy(answer.piece_of, trial.piece_of, sizeof answer.piece_of);
        assert_true(plan_complete(plan, problem, &error));
        Estimate cost = checked_cost(plan, problem), best = best_codings(&trial, problem);
        assert_true(gap_between(&cost, &best, &problem->goal) <= NEAR);
        plan->estimate = (Estimate){};
        assert_true(plan_estimate(plan, problem, &error));
        checked_cost(plan, problem);
    }
}

static void ties_go_to_the_device(void **) {
    random_state = 3;
    for (int s = 0; s < 100; s++) {
        Sample sample;
        random_problem(&sample, MAX_LAYERS, s % 2);
        sample.problem.link = (Link){.up_rate = INFINITY, .down_rate = INFINITY};
        for (size_t i = 0; i < MAX_LAYERS; i++)
            sample.layers[i].seconds[SIDE_EDGE] = sample.layers[i].seconds[SIDE_DEVICE];
        Answer answer;
        Error error;
        assert_true(plan_choose(blank_plan(&answer), &sample.problem, &error));
        assert_int_equal(answer.plan.piece_count, 1);
    }
}

static void the_device_shares_a_stream_with_the_server(void **) {
    Coding raw = {.bytes = 1};
    PlanTensor tensors[] = {{NONE, {(int[]){0}, 1}, false, 1, &raw, 1}, {0, {}, true, 1, &raw, 1}};
    Problem problem = {&(PlanLayer){{3, 1}},  1, tensors, 2, {10, 0, 100, 100},
                       {OBJECTIVE_THROUGHPUT}};
    Answer answer;
    Error error;
    assert_true(plan_choose(blank_plan(&answer), &problem, &error));
    assert_int_equal(answer.plan.piece_count, 2);
    assert_close(answer.plan.estimate.local_share, 0.25);
    assert_close(answer.plan.estimate.period_seconds, 0.75);
}

static void failures_say_why(void **) {
    Sample sample;
    Answer answer;
    Error error;
    random_problem(&sample, 3, true);
    Plan *plan = blank_plan(&answer);
    sample.problem.goal.device_memory = 1;
    assert_false(plan_choose(plan, &sample.problem, &error));
    assert_non_null(strstr(error.message, "device memory of 1 bytes"));
    sample.problem.goal.data_budget = 2;
    assert_false(plan_choose(plan, &sample.problem, &error));
    assert_non_null(strstr(error.message, "data budget of 2 bytes"));
    memcpy(answer.piece_of, (size_t[]){1, 0, 0}, 3 * sizeof(size_t));
    assert_false(plan_complete(plan, &sample.problem, &error));
    assert_non_null(strstr(error.message, "earlier piece"));
    memcpy(answer.piece_of, (size_t[]){1, 1, 1}, 3 * sizeof(size_t));
    assert_false(plan_estimate(plan, &sample.problem, &error));
    assert_non_null(strstr(error.message, "has no coding"));
    sample.readers[0][0] = 3;
    assert_false(plan_choose(plan, &sample.problem, &error));
    assert_non_null(strstr(error.message, "not a later layer"));
    sample.problem.link.up_rate = NAN;
    assert_false(plan_choose(plan, &sample.problem, &error));
    assert_non_null(strstr(error.message, "above zero"));
}

int main(int argc, char **argv) {
    if (argc > 1)
        sample_scale = strtoul(argv[1], nullptr, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_problems_match_brute_force),
        cmocka_unit_test(larger_problems_match_brute_force),
        cmocka_unit_test(the_minimum_cut_alone_is_exact_where_costs_add_up),
        cmocka_unit_test(a_pinned_cut_gets_its_best_codings),
        cmocka_unit_test(ties_go_to_the_device),
        cmocka_unit_test(the_device_shares_a_stream_with_the_server),
        cmocka_unit_test(failures_say_why),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
