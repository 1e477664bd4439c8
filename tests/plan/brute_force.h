/* The cost model written a second time, plainly, and a search over every plan. */
#pragma once

#include "random_problem.h"

typedef struct {
    size_t piece_of[MAX_LAYERS], coding_of[MAX_TENSORS];
    int ups[MAX_TENSORS], downs[MAX_TENSORS], visits;
    size_t memory;
    bool is_misplaced, may_run_locally;
} Trial;

static void place(Trial *trial, const Problem *problem, unsigned on_edge) {
    unsigned pieces_used = 0;
    size_t alive[MAX_LAYERS] = {}, weights = 0, peak = 0;
    trial->is_misplaced = false;
    for (size_t i = 0; i < problem->layer_count; i++)
        trial->piece_of[i] = on_edge >> i & 1;
    /* A sample's tensors are in the order of their writers. */
    for (size_t t = 0; t < problem->tensor_count; t++) {
        const PlanTensor *tensor = &problem->tensors[t];
        size_t home = tensor->writer == NONE ? 0 : trial->piece_of[tensor->writer];
        for (size_t r = 0; r < tensor->readers.count; r++)
            while (trial->piece_of[tensor->readers.ids[r]] < home)
                trial->piece_of[tensor->readers.ids[r]] += 2;
    }
    for (size_t t = 0; t < problem->tensor_count; t++) {
        const PlanTensor *tensor = &problem->tensors[t];
        size_t home = tensor->writer == NONE ? 0 : trial->piece_of[tensor->writer];
        unsigned elsewhere = 0;
        int first = MAX(tensor->writer, 0), last = first;
        for (size_t r = 0; r < tensor->readers.count; r++) {
            elsewhere |= 1U << trial->piece_of[tensor->readers.ids[r]];
            last = MAX(last, tensor->readers.ids[r]);
        }
        elsewhere &= ~(1U << home);
        trial->ups[t] = __builtin_popcount(elsewhere & 0xaaaaaaaa);
        trial->downs[t] = home % 2 && (elsewhere || tensor->is_result);
        if (tensor->is_result)
            last = (int)problem->layer_count - 1;
        for (int i = first; i <= last && (home % 2 == 0 || trial->downs[t]); i++)
            alive[i] += tensor->bytes;
    }
    for (size_t i = 0; i < problem->layer_count; i++) {
        pieces_used |= 1U << trial->piece_of[i];
        peak = MAX(peak, alive[i]);
        if (on_edge >> i & 1)
            trial->is_misplaced |= problem->layers[i].stays_on_device;
        else
            weights += problem->layers[i].weight_bytes;
    }
    trial->visits = __builtin_popcount(pieces_used & 0xaaaaaaaa);
    trial->memory = weights + peak;
}

static Trial start_trial(const Problem *problem) {
    Trial trial = {};
    place(&trial, problem, 0);
    trial.may_run_locally =
        !problem->goal.device_memory || trial.memory <= problem->goal.device_memory;
    return trial;
}

static Estimate cost_of(const Trial *trial, const Problem *problem) {
    const Goal *goal = &problem->goal;
    const Power *power = &goal->power;
    double busy[2] = {}, whole = 0, up = 0, down = 0;
    for (size_t i = 0; i < problem->layer_count; i++) {
        busy[trial->piece_of[i] % 2] += problem->layers[i].seconds[trial->piece_of[i] % 2];
        whole += problem->layers[i].seconds[0];
    }
    int lossy = 0;
    for (size_t t = 0; t < problem->tensor_count; t++) {
        const Coding *coding = &problem->tensors[t].codings[trial->coding_of[t]];
        int ups = trial->ups[t], downs = trial->downs[t];
        busy[0] += ups * coding->encode_seconds[0] + downs * coding->decode_seconds[0];
        busy[1] += ups * coding->decode_seconds[1] + downs * coding->encode_seconds[1];
        up += ups * coding->bytes;
        down += downs * coding->bytes;
        if (coding->is_lossy)
            lossy += ups == 1 && downs == 0 ? 1 : 2;
    }
    double sending = up / problem->link.up_rate, receiving = down / problem->link.down_rate;
    double waits = trial->visits * (problem->link.round_trip_seconds + problem->link.queue_seconds);
    Estimate cost = {.bytes_up = up, .bytes_down = down, .visits = (size_t)trial->visits};
    cost.seconds = busy[0] + busy[1] + sending + receiving + waits;

    double tail = power->tail_seconds;
    if (goal->interval_seconds > 0)
        tail = fmin(tail, fmax(0, goal->interval_seconds - cost.seconds));
    cost.joules = power->busy * busy[0] + power->idle * (cost.seconds - busy[0]);
    if (trial->visits > 0)
        cost.joules += power->radio_base * (sending + receiving) +
                       (power->per_mbit_up * up + power->per_mbit_down * down) * 8 / 1e6 +
                       power->tail * (waits + busy[1] + tail);

    /* In one second: as many split frames as the stages allow, then whole ones in the time left. */
    double slowest = MAX(MAX(busy[0], busy[1]), MAX(sending, receiving));
    double rate = 1 / slowest;
    if (trial->may_run_locally)
        rate = MAX(rate + (1 - rate * busy[0]) / whole, 1 / whole);
    cost.period_seconds = 1 / rate;

    double scores[] = {cost.seconds, cost.period_seconds, cost.joules};
    cost.score = scores[goal->objective];
    cost.is_feasible = lossy <= 1 && !trial->is_misplaced &&
                       (!goal->device_memory || trial->memory <= goal->device_memory) &&
                       (!goal->data_budget || up + down <= (double)goal->data_budget);
    return cost;
}

static bool misses_deadline(const Estimate *cost, const Goal *goal) {
    return goal->deadline_seconds > 0 && cost->seconds > goal->deadline_seconds;
}

static bool beats(const Estimate *a, const Estimate *b, const Goal *goal) {
    if (!a->is_feasible || !b->is_feasible)
        return a->is_feasible;
    if (misses_deadline(a, goal) || misses_deadline(b, goal))
        return a->seconds < b->seconds;
    return a->score < b->score;
}

static bool next_codings(Trial *trial, const Problem *problem) {
    for (size_t t = 0; t < problem->tensor_count; t++) {
        if (trial->ups[t] + trial->downs[t] > 0 &&
            ++trial->coding_of[t] < problem->tensors[t].coding_count)
            return true;
        trial->coding_of[t] = 0;
    }
    return false;
}

static Estimate best_codings(Trial *trial, const Problem *problem) {
    Estimate best = {};
    do {
        Estimate cost = cost_of(trial, problem);
        if (beats(&cost, &best, &problem->goal))
            best = cost;
    } while (next_codings(trial, problem));
    return best;
}

/* Not feasible if no plan is. */
static Estimate brute_force(const Problem *problem) {
    Trial trial = start_trial(problem);
    Estimate best = {};
    for (unsigned on_edge = 0; on_edge < 1U << problem->layer_count; on_edge++) {
        place(&trial, problem, on_edge);
        if (trial.is_misplaced)
            continue;
        Estimate cost = best_codings(&trial, problem);
        if (beats(&cost, &best, &problem->goal))
            best = cost;
    }
    return best;
}
