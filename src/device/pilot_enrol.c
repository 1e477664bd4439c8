/* The device's part in the joint allocation: it offers plans, and keeps to the one that it is
 * given, and to its pace. */
#include "base/clock.h"
#include "base/statistics.h"
#include "device/pilot_state.h"

enum { FIRST_ENROLLED_REQUEST = 3, BURST_REQUESTS = 2 };
static const double SPARES_SECONDS = 3, MENU_SECONDS = 1, CONTACT_SECONDS = 1, RULING_SECONDS = 10;
static const double MENU_CHANGE = 0.1, LEAST_SECONDS = 1e-3;

/* Each spare plan is the best if the server and the link were so many times slower. */
static const struct {
    double server, link;
} THRIFT[SPARE_PLANS] = {{1, 1}, {6, 1}, {1, 4}, {16, 8}};

static uint32_t plan_name(const Plan *plan, const Course *course) {
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < course->problem.layer_count; i++)
        hash = (hash ^ (uint32_t)plan->piece_of[i]) * 16777619U;
    return hash;
}

/* Whatever the server says, a plan must fit, and must gain the device something. */
static bool is_acceptable(Pilot *pilot, const Track *track, const Plan *plan) {
    const Estimate *estimate = &plan->estimate, *local = &track->local.estimate;
    bool may_stay = local->is_feasible && track->has_local_weights;
    return estimate->is_feasible &&
           (!may_stay || estimate->visits == 0 || estimate->seconds < local->seconds ||
            estimate->joules < local->joules) &&
           !needs_list(&pilot->needs, &track->course, plan, &pilot->stock);
}

static void add_offer(Menu *menu, const Plan *plan, const Course *course) {
    uint32_t name = plan_name(plan, course);
    size_t at = menu->member.offer_count;
    for (size_t i = 0; i < at; i++)
        if (menu->plans[i] == name)
            return;
    const Estimate *estimate = &plan->estimate;
    double transfer = estimate->bytes_up / course->problem.link.up_rate;
    menu->member.offers[at] =
        (Offer){fmax(estimate->seconds - estimate->edge_seconds - transfer, 0),
                estimate->edge_seconds, estimate->bytes_up, transfer, estimate->joules};
    menu->plans[at] = name;
    menu->cuts[at] = course_plan_name(course, plan);
    menu->member.offer_count++;
}

static void follow_ruling(Pilot *pilot, Track *track) {
    const Course *course = &track->course;
    for (size_t i = 0; i <= SPARE_PLANS; i++) {
        const Plan *plan = i < SPARE_PLANS ? &track->spares[i] : &track->local;
        if (plan_name(plan, course) == pilot->enrolment.ruling.plan &&
            is_acceptable(pilot, track, plan))
            course_copy_plan(&track->current, plan, course);
    }
    if (!is_acceptable(pilot, track, &track->current))
        course_copy_plan(&track->current, &track->rival, course);
}

static bool renew_spares(Pilot *pilot, Track *track, const Conditions *alone, Error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < SPARE_PLANS; i++) {
        Conditions dear = *alone;
        dear.paces[SIDE_EDGE].image *= THRIFT[i].server;
        dear.paces[SIDE_EDGE].network *= THRIFT[i].server;
        dear.link.up_rate /= THRIFT[i].link;
        ok = track_choose(pilot, track, &track->spares[i], &dear, alone, error);
    }
    track->spares_time = clock_seconds();
    return ok;
}

static bool differs(double a, double b, double least) {
    return fabs(a - b) > MENU_CHANGE * fmin(a, b) + least;
}

/* Each menu that is sent costs the server a new allocation. */
static bool is_news(const Menu *menu, const Menu *sent) {
    bool is_new = menu->member.offer_count != sent->member.offer_count ||
                  differs(menu->member.interval_seconds, sent->member.interval_seconds,
                          MENU_CHANGE * sent->member.interval_seconds);
    for (size_t i = 0; !is_new && i < menu->member.offer_count; i++) {
        const Offer *a = &menu->member.offers[i], *b = &sent->member.offers[i];
        is_new = menu->plans[i] != sent->plans[i] || differs(a->bytes, b->bytes, 0) ||
                 differs(a->edge_seconds, b->edge_seconds, LEAST_SECONDS) ||
                 differs(a->own_seconds + a->transfer_seconds, b->own_seconds + b->transfer_seconds,
                         LEAST_SECONDS);
    }
    return is_new;
}

/* Offers leave the queue out: that is the server's to work out. */
bool enrolment_replan(Pilot *pilot, Track *track, const Conditions *conditions, Error *error) {
    Enrolment *enrolment = &pilot->enrolment;
    Course *course = &track->course;
    const Goal *goal = &pilot->terms.goal;
    bool has_choice = enrolment->ruling.is_binding && !pilot->is_pinned;
    Conditions alone = *conditions;
    alone.link.queue_seconds = 0;
    course_set_conditions(course, &alone);
    bool ok = plan_estimate(&track->current, &course->problem, error);
    for (size_t i = 0; ok && has_choice && i < SPARE_PLANS; i++)
        ok = plan_complete(&track->spares[i], &course->problem, error);
    if (ok && has_choice) {
        follow_ruling(pilot, track);
        ok = clock_seconds() - track->spares_time < SPARES_SECONDS ||
             renew_spares(pilot, track, &alone, error);
    }
    if (!ok || !plan_estimate(&track->current, &course->problem, error))
        return false;
    Menu *menu = &enrolment->application.menu, was = *menu;
    *menu = (Menu){{.interval_seconds = was.member.interval_seconds,
                    .priority = pilot->terms.priority,
                    .deadline_seconds = goal->deadline_seconds,
                    .waiting_watts = goal->power.idle + goal->power.tail},
                   .model = pilot->terms.model->name,
                   .link_rate = alone.link.up_rate};
    add_offer(menu, &track->current, course);
    for (size_t i = 0; has_choice && i <= SPARE_PLANS; i++) {
        const Plan *plan = i < SPARE_PLANS ? &track->spares[i] : &track->local;
        if (is_acceptable(pilot, track, plan))
            add_offer(menu, plan, course);
    }
    if (menu->member.offer_count > was.member.offer_count)
        enrolment->menu_time = 0;
    course_set_conditions(course, conditions);
    return plan_estimate(&track->current, &course->problem, error);
}

/* Without a pause between requests, they would come as fast as they are answered. */
static void time_requests(Pilot *pilot, double now) {
    Enrolment *enrolment = &pilot->enrolment;
    if (enrolment->application.requests > 1) {
        average_follow(&enrolment->period, now - enrolment->started);
        average_follow(&enrolment->gap, pilot->running > 1 ? 0 : now - enrolment->ended);
    }
    enrolment->started = now;
    enrolment->application.menu.member.interval_seconds =
        pilot->terms.goal.interval_seconds         ? pilot->terms.goal.interval_seconds
        : enrolment->gap > 0.1 * enrolment->period ? enrolment->period
                                                   : 0;
}

void enrolment_begin(Pilot *pilot, bool is_active, double now) {
    Enrolment *enrolment = &pilot->enrolment;
    time_requests(pilot, now);
    enrolment->is_active = ++enrolment->application.requests >= FIRST_ENROLLED_REQUEST && is_active;
    if (now - enrolment->contact_time > RULING_SECONDS + 3 * enrolment->period)
        enrolment_note_ruling(pilot, &(Ruling){});
}

/* A stream that is pipelined tells of its load, but chooses for itself. */
void enrolment_note_ruling(Pilot *pilot, const Ruling *ruling) {
    Enrolment *enrolment = &pilot->enrolment;
    Ruling was = enrolment->ruling;
    enrolment->ruling = *ruling;
    enrolment->ruling.is_binding &= pilot->terms.goal.objective != OBJECTIVE_THROUGHPUT;
    enrolment->contact_time = clock_seconds();
    pilot->epoch += was.is_binding != enrolment->ruling.is_binding || was.plan != ruling->plan;
}

bool enrolment_wants_contact(const Pilot *pilot, double now) {
    const Enrolment *enrolment = &pilot->enrolment;
    return enrolment->is_active && now - enrolment->contact_time > CONTACT_SECONDS;
}

void pilot_apply(Pilot *pilot, json_t *header) {
    Enrolment *enrolment = &pilot->enrolment;
    double now = clock_seconds();
    pthread_mutex_lock(&pilot->lock);
    if (enrolment->is_active) {
        enrolment->application.has_menu = !enrolment->ruling.is_known ||
                                          (now - enrolment->menu_time > MENU_SECONDS &&
                                           is_news(&enrolment->application.menu, &enrolment->sent));
        if (enrolment->application.has_menu) {
            enrolment->sent = enrolment->application.menu;
            enrolment->menu_time = now;
        }
        application_write(header, &enrolment->application);
    }
    pthread_mutex_unlock(&pilot->lock);
}

double pilot_pace(Pilot *pilot, double bytes, double most_seconds) {
    Enrolment *enrolment = &pilot->enrolment;
    pthread_mutex_lock(&pilot->lock);
    double seconds = enrolment->ruling.pace > 0 ? bytes / enrolment->ruling.pace : 0,
           now = clock_seconds();
    double until = fmax(enrolment->paced_until, now) + seconds;
    double delay = seconds > 0 ? fmax(until - now - BURST_REQUESTS * seconds, 0) : 0;
    if (delay <= most_seconds)
        enrolment->paced_until = until;
    pthread_mutex_unlock(&pilot->lock);
    return delay;
}
