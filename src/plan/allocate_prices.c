/* Lets each member choose for itself at a price for the server and one for the link, and tunes the
 * prices. The number of scores that this takes does not grow with the fleet. */
#include "base/sizes.h"
#include "plan/allocate_search.h"

enum { MOST_PRICINGS = 100 };

void allocator_guess(Allocator *allocator) {
    for (size_t m = 0; m < allocator->count; m++)
        for (size_t o = 0; o < allocator->members[m].offer_count; o++)
            allocator->guesses[m][o] = fleet_model_guess(&allocator->model, m, o);
}

double allocator_price(const Allocator *allocator, const Terms *terms, size_t m, size_t o) {
    const Outcome *guess = &allocator->guesses[m][o];
    double cost = guess->cost;
    if (allocator->model.fleet->objective == FLEET_WORST_LATENCY)
        cost += MAX(cost - terms->of[CEILING], 0) * (double)allocator->count / MEAN_BESIDE_WORST;
    /* Prices vary a little among members, or equal ones would all change at once. */
    double variation = 0.9 + 0.2 * (double)(m * 40503 % 65536) / 65536;
    return cost + allocator->miss_cost * guess->missed +
           variation *
               (terms->of[SERVER] * guess->load[SERVER] + terms->of[LINK] * guess->load[LINK]);
}

static bool adopt_terms(Allocator *allocator, Terms terms) {
    for (size_t m = 0; m < allocator->count; m++) {
        double least = INFINITY;
        for (size_t o = 0; o < allocator->members[m].offer_count; o++) {
            double price = allocator_price(allocator, &terms, m, o);
            allocator->trial.offers[m] = price < least ? (uint8_t)o : allocator->trial.offers[m];
            least = MIN(price, least);
        }
    }
    if (!allocator_try(allocator))
        return false;
    allocator->terms = terms;
    return true;
}

/* A pattern search over the logarithms of the terms, in ever shorter steps. */
static void tune_terms(Allocator *allocator) {
    static const double WAYS[][TERMS] = {{0, 0, 0.25}, {1, 1, 0}, {1, 0, 0}, {0, 1, 0}};
    bool has_ceiling = allocator->model.fleet->objective == FLEET_WORST_LATENCY;
    allocator->scores_left = MOST_PRICINGS;
    for (int round = 0; round < 8; round++) {
        double step = 2.0 / (1 << round);
        for (size_t w = !has_ceiling; w < COUNT_OF(WAYS); w++) {
            Terms from = allocator->terms;
            int reach = round == 0 ? 3 : 1;
            for (int sign = -1; sign <= 1; sign += 2)
                for (int k = 1, last = reach; k <= last && allocator->scores_left > 0; k++) {
                    Terms terms = from;
                    for (int t = 0; t < TERMS; t++)
                        terms.of[t] *= exp(sign * k * step * WAYS[w][t]);
                    last = adopt_terms(allocator, terms) ? k + reach : last;
                }
        }
        fleet_model_score(&allocator->model, allocator->current.offers);
        allocator_guess(allocator);
        /* The same terms now lead elsewhere, so the old score is no fair rival. But a worst latency
         * jumps too much to give up a good one. */
        if (!has_ceiling)
            allocator->current.score = UNSCORED;
        adopt_terms(allocator, allocator->terms);
    }
}

void allocator_choose_by_price(Allocator *allocator) {
    double total = 0, worst = 0, priorities = 0;
    allocator->model.resources[SERVER] = allocator->model.resources[LINK] = (Resource){};
    allocator_guess(allocator);
    for (size_t m = 0; m < allocator->count; m++) {
        double least = INFINITY;
        for (size_t o = 0; o < allocator->members[m].offer_count; o++)
            least = MIN(least, allocator->guesses[m][o].cost);
        total += least;
        worst = MAX(worst, least);
        priorities += allocator->model.options[m][0].priority;
    }
    allocator->miss_cost = 100 * total / priorities; /* as much as a hundred members */
    allocator->current.score = UNSCORED;
    adopt_terms(allocator, (Terms){{total, total, 2 * worst}});
    tune_terms(allocator);
}
