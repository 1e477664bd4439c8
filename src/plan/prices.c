#include "plan/prices.h"

#include <math.h>

Prices prices_of_latency(const Link *link) {
    return (Prices){{1, 1, 1 / link->up_rate, 1 / link->down_rate},
                    link->round_trip_seconds + link->queue_seconds};
}

static Prices prices_of_energy(const Link *link, const Goal *goal) {
    const Power *power = &goal->power;
    /* When the next request cuts the tail short, a second spent is a second less of tail. */
    bool is_cut_short = goal->interval_seconds > 0 && goal->interval_seconds <= power->tail_seconds;
    double saved = is_cut_short ? power->tail : 0;
    double waiting = power->idle + power->tail - saved;
    double radio = fmax(power->idle + power->radio_base - saved, 0);
    return (Prices){{fmax(power->busy - saved, 0), waiting,
                     radio / link->up_rate + power->per_mbit_up * MEGABITS_PER_BYTE,
                     radio / link->down_rate + power->per_mbit_down * MEGABITS_PER_BYTE},
                    waiting * prices_of_latency(link).visit};
}

Prices prices_of_objective(const Problem *problem) {
    if (problem->goal.objective == OBJECTIVE_ENERGY)
        return prices_of_energy(&problem->link, &problem->goal);
    Prices prices = prices_of_latency(&problem->link);
    if (problem->goal.objective == OBJECTIVE_THROUGHPUT)
        prices.visit = 0;
    return prices;
}

bool objective_adds_up(const Goal *goal) {
    /* With no power given every plan ties, and it is latency that decides. */
    return goal->objective == OBJECTIVE_LATENCY ||
           (goal->objective == OBJECTIVE_ENERGY && goal->interval_seconds == 0 &&
            goal->power.busy > 0);
}

Prices prices_add(Prices a, Prices b, double times) {
    return (Prices){load_add(a.each, b.each, times), a.visit + times * b.visit,
                    a.weight_byte + times * b.weight_byte};
}

Quote prices_quote(const Prices *prices, const Problem *problem, Crossing crossing) {
    const PlanTensor *tensor = &problem->tensors[crossing.tensor];
    Quote quote = {.exact_price = INFINITY};
    double lossy_price = INFINITY;
    for (size_t k = 0; k < tensor->coding_count; k++) {
        double price = price_of_load(prices, load_of_crossing(problem, crossing, k));
        if (!tensor->codings[k].is_lossy && price < quote.exact_price) {
            quote.exact = k;
            quote.exact_price = price;
        } else if (tensor->codings[k].is_lossy && price < lossy_price) {
            quote.any = k;
            lossy_price = price;
        }
    }
    if (may_be_lossy(crossing) && lossy_price < quote.exact_price)
        quote.lossy_saving = quote.exact_price - lossy_price;
    else
        quote.any = quote.exact;
    return quote;
}

double price_of_layer(const Prices *prices, const PlanLayer *layer, Side side) {
    if (side == SIDE_EDGE)
        return layer->stays_on_device ? INFINITY
                                      : prices->each.edge_seconds * layer->seconds[SIDE_EDGE];
    return prices->each.device_seconds * layer->seconds[SIDE_DEVICE] +
           prices->weight_byte * (double)layer->weight_bytes;
}
