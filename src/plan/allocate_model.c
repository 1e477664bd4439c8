/* Each resource is in one of two states. Below capacity, requests queue behind those that they
 * find there, whatever the shares. At capacity, members are also held to a common multiple of
 * their shares, which slows only those that want more. Waiting lowers the request rates, and so
 * the load: the prediction is the state at which the two agree. */
#include "plan/allocate_model.h"

#include <math.h>

#include "base/sizes.h"

/* Within these, no product or quotient below leaves the range of a double. */
static const double TINY = 1e-30, VAST = 1e30;
static const double LEAST_GAIN = 0.05;
/* Parts of a resource: shared evenly so that nobody starves, and the most kept for deadlines. */
static const double EVEN_PART = 0.05, DEADLINE_PART = 0.8;
/* A deadline claims at most this multiple of a member's share by priority. */
static const double DEADLINE_CLAIM = 8;
/* A member that is not meant to be paced gets this much more of the link than it should use. */
static const double PACING_MARGIN = 1.1;
/* A deadline counts as kept only if it would be with this much more waiting. */
static const double WAITING_MARGIN = 0.25;

/* At capacity a member's latency is seconds / share. The weighted sum of those is least for
 * shares in proportion to the root, and their maximum for shares in proportion. */
static Demand demand_of(double seconds, const Option *option, double deadline, bool is_for_worst) {
    if (seconds == 0)
        return (Demand){};
    double load = seconds / MAX(option->interval, option->alone);
    double weight = is_for_worst ? option->priority * seconds : sqrt(option->priority * seconds);
    double needed = deadline >= option->alone ? (1 + WAITING_MARGIN) * seconds / deadline : 0;
    return (Demand){seconds, load, load * seconds, load * load, weight, needed, 1};
}

static Option option_of(const Fleet *fleet, const Member *member, const Offer *offer,
                        double priorities) {
    /* A lone member shares the link with nobody, so its own measurement stands. */
    double rate = fleet->member_count > 1 ? fleet->link_rate : INFINITY;
    double seconds[] = {offer->edge_seconds > 0 ? MAX(offer->edge_seconds, TINY) : 0,
                        offer->bytes > 0 ? CLAMP(offer->bytes / rate, TINY, VAST) : 0};
    Option option = {.own = offer->own_seconds + seconds[SERVER],
                     .transfer = MAX(offer->transfer_seconds, seconds[LINK]),
                     .interval = CLAMP(member->interval_seconds, TINY, VAST),
                     .priority = CLAMP(member->priority, TINY, VAST),
                     .bias = seconds[SERVER] + seconds[LINK] > 0 ? 1 / (1 - LEAST_GAIN) : 1};
    option.alone = option.own + option.transfer;
    for (int r = 0; r < RESOURCES; r++) {
        option.on[r] = demand_of(seconds[r], &option, member->deadline_seconds,
                                 fleet->objective == FLEET_WORST_LATENCY);
        option.on[r].needed =
            MIN(option.on[r].needed, DEADLINE_CLAIM * option.priority / priorities);
    }
    return option;
}

bool fleet_model_start(FleetModel *model, const Fleet *fleet, const Grant *now, Pool *pool,
                       Error *error) {
    size_t count = fleet->member_count;
    *model = (FleetModel){.fleet = fleet};
    if (!(model->options = pool_array(pool, count, sizeof *model->options, error)) ||
        !(model->flows = POOL_NEW(pool, Flow, count, error)) ||
        !(model->seconds = POOL_NEW(pool, double, count, error)))
        return false;
    double priorities = 0;
    for (size_t m = 0; m < count; m++)
        priorities += CLAMP(fleet->members[m].priority, TINY, VAST);
    for (size_t m = 0; m < count; m++) {
        const Member *member = &fleet->members[m];
        for (size_t o = 0; o < member->offer_count; o++) {
            Option *option = &model->options[m][o];
            *option = option_of(fleet, member, &member->offers[o], priorities);
            option->is_change = now[m].offer < member->offer_count && now[m].offer != o;
            option->bias *= option->is_change ? 1 + CHANGE_TOLL : 1;
        }
    }
    return true;
}

static void add_demands(Resource *resources, const Option *option) {
    for (int r = 0; r < RESOURCES; r++) {
        Demand *total = &resources[r].total;
        total->load += option->on[r].load;
        total->load_seconds += option->on[r].load_seconds;
        total->load_squared += option->on[r].load_squared;
        total->weight += option->on[r].weight;
        total->needed += option->on[r].needed;
        total->users += option->on[r].users;
    }
}

/* On the server, a request waits for half of each one found, on average. On the link, each one
 * found slows it by its own length. Nobody finds a request of their own. */
static void place_flow(Flow *flow, const Resource *resources) {
    for (int r = 0; r < RESOURCES; r++) {
        const Demand *own = &flow->option->on[r], *all = &resources[r].total;
        flow->share[r] = flow->delay[r] = flow->turn[r] = 0;
        if (own->seconds == 0)
            continue;
        double kept = all->needed > DEADLINE_PART ? DEADLINE_PART / all->needed : 1;
        double claim = (1 - EVEN_PART) * own->weight / all->weight + EVEN_PART / all->users;
        flow->share[r] = kept * own->needed + (1 - kept * all->needed) * claim;
        flow->turn[r] = own->seconds / flow->share[r];
        flow->delay[r] = r == SERVER ? (all->load_seconds - own->load_seconds) / (2 * all->load)
                                     : own->seconds * (1 - own->load / all->load);
    }
}

static double queued_seconds(const Flow *flow, const Resource *resources) {
    const Option *option = flow->option;
    double shared = option->on[LINK].seconds + flow->delay[LINK] * resources[LINK].found;
    return option->own + flow->delay[SERVER] * resources[SERVER].found +
           MAX(option->transfer, shared);
}

static double held_seconds(const Flow *flow, const Resource *resources) {
    return MAX(flow->turn[SERVER] * resources[SERVER].throttle,
               flow->turn[LINK] * resources[LINK].throttle);
}

static double request_rate(const Flow *flow, const Resource *resources) {
    double queued = queued_seconds(flow, resources), held = held_seconds(flow, resources);
    return 1 / MAX(MAX(queued, held), flow->option->interval);
}

/* A member that is held to less than its rate is always late. One well within it never is. */
static double latency_of(const Flow *flow, const Resource *resources) {
    double held = held_seconds(flow, resources), late = MIN(held / flow->option->interval, 1);
    return MAX(queued_seconds(flow, resources), held * late * late * late * late);
}

static void settle(FleetModel *model, int r);

/* A level up to 1 is an assumed load; the rest is the throttle. Returns how far the load that
 * results is below the assumed one, in a form that is nearly linear in the level. */
static double try_level(FleetModel *model, int r, double level) {
    Resource *resources = model->resources, *resource = &resources[r];
    /* Random arrivals find load / (1 - load) requests. But n members that each send one at a time
     * find only about 1.25 root n, even at capacity. */
    double load = MIN(level, 1), inverse_root = 1;
    if (resource->total.users > 0)
        inverse_root = sqrt(resource->total.load_squared) / resource->total.load;
    resource->found = load / (1 - load * (1 - inverse_root / 1.25));
    resource->throttle = level - load;
    if (r == LINK) {
        settle(model, SERVER);
    } else {
        double server = 0, link = 0;
        for (const Flow *flow = model->flows; flow < model->flows + model->flow_count; flow++) {
            double rate = request_rate(flow, resources);
            server += rate * flow->option->on[SERVER].seconds;
            link += rate * flow->option->on[LINK].seconds;
        }
        resources[SERVER].load = server;
        resources[LINK].load = link;
    }
    return (load - resource->load) / MAX(resource->load, 1);
}

/* False position, with the Illinois rule. Iterating the rates instead would crawl near capacity. */
static void settle(FleetModel *model, int r) {
    static const double CLOSE = 1e-5;
    double a = 1, at_a = try_level(model, r, a);
    if (model->resources[r].total.users == 0 || fabs(at_a) < CLOSE)
        return;
    double b = at_a < 0 ? 2 : model->resources[r].load, at_b = try_level(model, r, b);
    for (int step = 0; step < 24 && fabs(at_b) > CLOSE && at_a * at_b < 0; step++) {
        double level = b - at_b * (b - a) / (at_b - at_a), at = try_level(model, r, level);
        bool crossed = at * at_b < 0;
        a = crossed ? b : a;
        at_a = crossed ? at_b : at_a / 2;
        b = level;
        at_b = at;
    }
}

static Outcome outcome_of(const FleetModel *model, size_t m, size_t offer, double seconds) {
    const Member *member = &model->fleet->members[m];
    const Option *option = &model->options[m][offer];
    double cost = seconds, deadline = member->deadline_seconds;
    double waited = seconds - (option->own + member->offers[offer].transfer_seconds);
    /* The nanowatt leaves ties in energy to the latency. */
    if (model->fleet->objective == FLEET_ENERGY)
        cost = member->offers[offer].joules + 1e-9 * seconds +
               MIN(member->waiting_watts, VAST) * waited;
    bool is_late = deadline > 0 && seconds + WAITING_MARGIN * (seconds - option->alone) > deadline;
    return (Outcome){is_late ? option->priority : 0, option->priority * option->bias * cost};
}

Score fleet_model_score(FleetModel *model, const uint8_t *choice) {
    size_t count = model->fleet->member_count;
    model->resources[SERVER] = model->resources[LINK] = (Resource){};
    model->flow_count = 0;
    for (size_t m = 0; m < count; m++) {
        const Option *option = &model->options[m][choice[m]];
        model->seconds[m] = option->alone;
        if (option->on[SERVER].users + option->on[LINK].users > 0) {
            model->flows[model->flow_count++] = (Flow){option, m};
            add_demands(model->resources, option);
        }
    }
    for (size_t f = 0; f < model->flow_count; f++)
        place_flow(&model->flows[f], model->resources);
    settle(model, LINK);
    for (size_t f = 0; f < model->flow_count; f++)
        model->seconds[model->flows[f].member] = latency_of(&model->flows[f], model->resources);
    Score score = {};
    double changed = 0;
    for (size_t m = 0; m < count; m++) {
        Outcome outcome = outcome_of(model, m, choice[m], model->seconds[m]);
        score.missed += outcome.missed;
        score.cost += outcome.cost;
        score.worst = MAX(score.worst, outcome.cost);
        changed += model->options[m][choice[m]].is_change ? outcome.cost : 0;
    }
    /* The toll is charged again, since a maximum is blind to the others' changes. */
    if (model->fleet->objective == FLEET_WORST_LATENCY)
        score.cost =
            score.worst + (MEAN_BESIDE_WORST * score.cost + CHANGE_TOLL * changed) / (double)count;
    return score;
}

Outcome fleet_model_guess(const FleetModel *model, size_t member, size_t offer) {
    Resource resources[] = {model->resources[SERVER], model->resources[LINK]};
    Flow flow = {&model->options[member][offer]};
    add_demands(resources, flow.option);
    place_flow(&flow, resources);
    Outcome outcome = outcome_of(model, member, offer, latency_of(&flow, resources));
    for (int r = 0; r < RESOURCES; r++)
        outcome.load[r] = request_rate(&flow, resources) * flow.option->on[r].seconds;
    return outcome;
}

/* Pacing wastes what a member leaves unused, so link shares start from the predicted use and only
 * the rest goes by claim. For the worst latency, members near the worst get more of the server,
 * unless they are throttled: those are already level with each other. */
void fleet_model_grant(FleetModel *model, const uint8_t *choice, Grant *grants) {
    const Resource *resources = model->resources;
    double bar = fleet_model_score(model, choice).worst / 2, used = 0, computing = 0;
    for (size_t m = 0; m < model->fleet->member_count; m++)
        grants[m] = (Grant){choice[m], .seconds = model->seconds[m]};
    const Flow *end = model->flows + model->flow_count;
    for (const Flow *flow = model->flows; flow < end; flow++) {
        double rate = request_rate(flow, resources);
        bool is_paced = flow->turn[LINK] * resources[LINK].throttle * rate > 0.999;
        used += grants[flow->member].link_share =
            rate * flow->option->on[LINK].seconds * (is_paced ? 1 : PACING_MARGIN);
        bar = MAX(bar, flow->option->priority * held_seconds(flow, resources));
    }
    for (const Flow *flow = model->flows; flow < end; flow++) {
        Grant *grant = &grants[flow->member];
        grant->link_share =
            (grant->link_share + MAX(1 - used, 0) * flow->share[LINK]) / MAX(used, 1);
        grant->compute_share = flow->share[SERVER];
        if (model->fleet->objective == FLEET_WORST_LATENCY)
            grant->compute_share *= MAX(flow->option->priority * grant->seconds / bar, 1);
        computing += grant->compute_share;
    }
    for (const Flow *flow = model->flows; computing > 0 && flow < end; flow++)
        grants[flow->member].compute_share /= computing;
}
