#include "device/experience.h"

static const double FORGETTING_SECONDS = 30, RECENT_SECONDS = 2, STRETCH_SECONDS = 0.6;

enum { REPLIES_TO_REGAIN_TRUST = 40, SURE_SAMPLES = 3 };

static double factor_now(const Correction *correction, double now) {
    if (correction->time == 0)
        return 1;
    return correction->best + (correction->factor - correction->best) *
                                  exp((correction->time - now) / FORGETTING_SECONDS);
}

/* A server that was slow in its first replies gets no more work by which to show better. */
static double hoped_factor(Correction correction, double now) {
    correction.best =
        correction.samples < SURE_SAMPLES ? fmin(correction.best, 1) : correction.best;
    return factor_now(&correction, now);
}

static void correct(Correction *correction, double actual, double predicted, double whole,
                    double now) {
    if (!(actual > 0 && predicted > 0.05 * whole))
        return;
    double before = factor_now(correction, now);
    bool starts_over = correction->time == 0 ||
                       (correction->samples < SURE_SAMPLES && 2 * actual < before * predicted);
    double weight = (starts_over ? 1 : 0.4) * fmin(3 * predicted / whole, 1);
    double factor = before * pow(CLAMP(actual / predicted, 1e-3, 1e3) / before, weight);
    *correction = (Correction){
        factor, correction->time == 0 ? factor : fmin(factor, 1.002 * correction->best), now,
        correction->samples + (correction->samples < SURE_SAMPLES)};
}

void experience_note_work(Experience *experience, Side side, Work actual, Work predicted,
                          Work whole, double now) {
    double slowing = side == SIDE_EDGE ? fmax(experience->edge_slowing, 1) : 1;
    correct(&experience->image[side], actual.image / slowing, predicted.image, whole.image, now);
    correct(&experience->network[side], actual.network / slowing, predicted.network, whole.network,
            now);
}

double experience_note_stretch(Experience *experience, double wall_seconds, double cpu_seconds,
                               double expected) {
    double kept = exp(-wall_seconds / STRETCH_SECONDS);
    double wall = experience->wall_seconds = kept * experience->wall_seconds + wall_seconds;
    double cpu = experience->cpu_seconds = kept * experience->cpu_seconds + cpu_seconds;
    double unseen = fmax(STRETCH_SECONDS - wall, 0);
    return (wall + unseen) / fmax(cpu + unseen / expected, 1e-9);
}

void experience_rebase(Experience *experience, double ratio, double now) {
    Correction *corrections[] = {&experience->image[SIDE_DEVICE],
                                 &experience->network[SIDE_DEVICE]};
    for (size_t i = 0; i < COUNT_OF(corrections); i++)
        if (now - corrections[i]->time < RECENT_SECONDS)
            corrections[i]->factor /= ratio;
}

void experience_note_reply(Experience *experience, double seconds, double expected_seconds) {
    unsigned *distrust = &experience->distrust;
    *distrust = seconds > late_after(expected_seconds) ? REPLIES_TO_REGAIN_TRUST
                                                       : *distrust - (*distrust > 0);
}

bool experience_is_steady(const Experience *experience) { return experience->distrust == 0; }

Conditions experience_conditions(const Experience *experience, double now) {
    Conditions conditions = {link_estimate(&experience->link),
                             .exact_shares = experience->exact_shares};
    conditions.link.queue_seconds = experience->queue_seconds;
    double slowing = fmax(experience->edge_slowing, 1);
    conditions.paces[SIDE_DEVICE] = (Work){factor_now(&experience->image[SIDE_DEVICE], now),
                                           factor_now(&experience->network[SIDE_DEVICE], now)};
    conditions.paces[SIDE_EDGE] =
        (Work){slowing * hoped_factor(experience->image[SIDE_EDGE], now),
               slowing * hoped_factor(experience->network[SIDE_EDGE], now)};
    return conditions;
}

Conditions experience_at_best(const Experience *experience, double now) {
    Conditions conditions = experience_conditions(experience, now);
    conditions.link = (Link){experience->link.best_round_trip, 0, INFINITY, INFINITY};
    conditions.paces[SIDE_EDGE] = (Work){hoped_factor(experience->image[SIDE_EDGE], INFINITY),
                                         hoped_factor(experience->network[SIDE_EDGE], INFINITY)};
    return conditions;
}
