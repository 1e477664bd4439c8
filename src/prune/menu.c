#include "prune/menu.h"

static const double SURVEYED[] = {0.2, 0.35, 0.5, 0.6, 0.7, 0.78, 0.85, 0.9, 0.94, 0.97, 0.99};
enum { SURVEYED_COUNT = COUNT_OF(SURVEYED), PROBED_LEVEL = 5 };

static size_t choice_count(const Menu *menu) { return menu->pattern_count * MENU_LEVELS; }

static Dose dose_of(const Menu *menu, size_t choice) {
    return (Dose){(double)(choice % MENU_LEVELS) / MENU_LEVELS,
                  menu->patterns[choice / MENU_LEVELS]};
}

/* Errors grow about exponentially between the levels, and at first as the cube of the sparsity. */
static double interpolate(const double *errors, double sparsity) {
    if (sparsity <= SURVEYED[0])
        return errors[0] * pow(sparsity / SURVEYED[0], 3);
    size_t high = 1;
    while (high + 1 < SURVEYED_COUNT && SURVEYED[high] < sparsity)
        high++;
    double share = (sparsity - SURVEYED[high - 1]) / (SURVEYED[high] - SURVEYED[high - 1]);
    /* The lower level costs nothing in a layer that was pruned before. */
    double low = fmax(errors[high - 1], 1e-3 * errors[high]);
    return pow(fmax(low, 1e-30), 1 - share) * pow(fmax(errors[high], 1e-30), share);
}

typedef struct {
    Survey survey;
    Judge *judge;
    size_t examples;
} Probing;

/* Turns a layer's own errors into the model's, by trying one of them. */
static bool probe(void *state, size_t layer, size_t level, Error *error) {
    const Probing *probing = state;
    Verdict verdict;
    if (!judge_assess(probing->judge, probing->examples, &verdict, error))
        return false;
    double *errors = survey_errors(&probing->survey, layer);
    double factor = fmin(verdict.distortion, 1e3) / fmax(errors[level], 1e-30);
    for (size_t i = 0; i < probing->survey.grid.pattern_count * SURVEYED_COUNT; i++)
        errors[i] *= factor;
    return true;
}

static bool write_harms(const Menu *menu, Refitter *refitter, Judge *judge, SurveyExamples examples,
                        Error *error) {
    size_t curves = menu->subject->layer_count * menu->pattern_count;
    Probing probing = {
        {{menu->patterns, SURVEYED, menu->pattern_count, SURVEYED_COUNT, PROBED_LEVEL},
         POOL_NEW(&menu->subject->pool, double, curves *SURVEYED_COUNT, error),
         judge ? probe : nullptr,
         &probing},
        judge,
        examples.probing};
    if (!probing.survey.errors || !refit_survey(refitter, &probing.survey, examples.fitting, error))
        return false;
    for (size_t i = 0; i < curves * MENU_LEVELS; i++)
        menu->harms[i] = interpolate(probing.survey.errors + i / MENU_LEVELS * SURVEYED_COUNT,
                                     (double)(i % MENU_LEVELS) / MENU_LEVELS);
    return true;
}

/* A layer's time depends on its neighbours' layout, so all layers are given each choice at once. */
static bool write_costs(const Menu *menu, Error *error) {
    Subject *subject = menu->subject;
    Dose *doses = POOL_NEW(&subject->pool, Dose, subject->layer_count, error);
    double *costs = POOL_NEW(&subject->pool, double, subject->layer_count, error), whole;
    bool ok = doses && costs;
    for (size_t choice = 0; ok && choice < choice_count(menu); choice++) {
        for (size_t l = 0; l < subject->layer_count; l++) {
            const Prunable *layer = &subject->layers[l];
            doses[l] = dose_of(menu, choice);
            costs[l] = (double)matrix_count(layer->shape) *
                       (1 - fmax(doses[l].sparsity, layer->first_sparsity));
        }
        ok = !menu->target || timing_predict(subject, menu->target, doses, &whole, costs, error);
        for (size_t l = 0; l < subject->layer_count; l++)
            menu->costs[l * choice_count(menu) + choice] = costs[l];
    }
    return ok;
}

bool menu_write(Menu *menu, Refitter *refitter, Judge *judge, SurveyExamples examples,
                Error *error) {
    size_t count = menu->subject->layer_count * choice_count(menu);
    return (menu->harms = POOL_NEW(&menu->subject->pool, double, count, error)) &&
           (menu->costs = POOL_NEW(&menu->subject->pool, double, count, error)) &&
           write_harms(menu, refitter, judge, examples, error) && write_costs(menu, error);
}

/* At a price for cost in harm, each layer can choose alone. The bill's cost is not yet a share. */
static Bill order_at(const Menu *menu, double price, Dose *doses, double *harms) {
    Bill bill = {};
    for (size_t l = 0; l < menu->subject->layer_count; l++) {
        const double *harm = menu->harms + l * choice_count(menu);
        const double *cost = menu->costs + l * choice_count(menu);
        size_t best = 0;
        for (size_t choice = 1; choice < choice_count(menu); choice++)
            if (harm[choice] + price * cost[choice] < harm[best] + price * cost[best])
                best = choice;
        doses[l] = dose_of(menu, best);
        bill.harm += harms[l] = harm[best];
        bill.cost += cost[best];
    }
    return bill;
}

/* Makes dense again each layer whose zeros gain nothing among the others that were chosen. */
static bool drop_useless(const Menu *menu, Dose *doses, const double *harms, Bill *bill,
                         Error *error) {
    for (size_t l = 0; l < menu->subject->layer_count; l++) {
        Dose dose = doses[l];
        double seconds = INFINITY;
        doses[l].sparsity = 0;
        if (dose.sparsity > 0 &&
            !timing_predict(menu->subject, menu->target, doses, &seconds, nullptr, error))
            return false;
        if (seconds <= bill->cost)
            *bill = (Bill){bill->harm - harms[l], seconds};
        else
            doses[l] = dose;
    }
    return true;
}

static bool bill_at(const Menu *menu, double price, Dose *doses, double *harms, Bill *bill,
                    Error *error) {
    *bill = order_at(menu, price, doses, harms);
    return !menu->target ||
           timing_predict(menu->subject, menu->target, doses, &bill->cost, nullptr, error);
}

bool menu_order(const Menu *menu, Bound bound, double limit, Dose *doses, Bill *bill,
                Error *error) {
    enum { HALVINGS = 32 };
    Pool pool = {};
    double *harms = POOL_NEW(&pool, double, menu->subject->layer_count, error);
    Bill dense = {};
    bool ok = harms && bill_at(menu, 0, doses, harms, &dense, error);
    double whole = menu->target ? dense.cost : (double)menu->subject->weight_count;
    double low = 1e-15 / whole, high = 1e15 / whole;
    for (int i = 0; ok && i < HALVINGS; i++) {
        double price = sqrt(low * high);
        ok = bill_at(menu, price, doses, harms, bill, error);
        bool is_too_low = bound == BOUND_COST ? bill->cost > limit * whole : bill->harm <= limit;
        *(is_too_low ? &low : &high) = price;
    }
    ok = ok && bill_at(menu, bound == BOUND_COST ? high : low, doses, harms, bill, error) &&
         (!menu->target || drop_useless(menu, doses, harms, bill, error));
    bill->cost /= whole;
    pool_free(&pool);
    return ok;
}
