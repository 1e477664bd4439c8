/* Choosing a track's plan again, among those whose weights are in place. */
#include "base/clock.h"
#include "device/pilot_state.h"

static bool is_better(const Plan *rival, const Plan *current, const Goal *goal) {
    double deadline = goal->deadline_seconds;
    if (!current->estimate.is_feasible ||
        (deadline > 0 && current->estimate.seconds > deadline &&
         rival->estimate.seconds < (1 - LEAST_GAIN) * current->estimate.seconds))
        return true;
    return rival->estimate.score < (1 - LEAST_GAIN) * current->estimate.score;
}

static bool lacks_weights(Pilot *pilot, const Track *track, const Plan *plan) {
    return needs_list(&pilot->needs, &track->course, plan, &pilot->stock);
}

/* Keeps the plan if its weights are in place, or if those of none are. */
static bool make_do(Pilot *pilot, Track *track, Plan *plan, Error *error) {
    Course *course = &track->course;
    if (!lacks_weights(pilot, track, plan))
        return true;
    needs_avoid(&pilot->needs, course, &pilot->stock);
    if (!plan_choose(&track->scratch, &course->problem, error))
        return false;
    if (!lacks_weights(pilot, track, &track->scratch))
        course_copy_plan(plan, &track->scratch, course);
    return true;
}

bool track_choose(Pilot *pilot, Track *track, Plan *plan, const Conditions *assumed,
                  const Conditions *real, Error *error) {
    Course *course = &track->course;
    course_set_conditions(course, assumed);
    bool ok = plan_choose(plan, &course->problem, error) && make_do(pilot, track, plan, error);
    course_set_conditions(course, real);
    return ok && plan_complete(plan, &course->problem, error);
}

static bool choose_alone(Pilot *pilot, Track *track, const Conditions *conditions, Error *error) {
    Course *course = &track->course;
    const Problem *problem = &course->problem;
    if (!plan_choose(&track->wish, problem, error))
        return false;
    course_copy_plan(&track->rival, &track->wish, course);
    bool is_lacking = lacks_weights(pilot, track, &track->wish);
    memcpy(track->wish_bytes, pilot->needs.bytes, sizeof track->wish_bytes);
    if (is_lacking && !track_choose(pilot, track, &track->rival, conditions, conditions, error))
        return false;
    bool is_ruled = pilot->enrolment.ruling.is_binding && track->current.estimate.is_feasible;
    if (lacks_weights(pilot, track, &track->current) ||
        (!is_ruled && is_better(&track->rival, &track->current, &problem->goal)))
        course_copy_plan(&track->current, &track->rival, course);
    return true;
}

bool track_replan(Pilot *pilot, Track *track, const Conditions *conditions, Error *error) {
    Course *course = &track->course;
    const Problem *problem = &course->problem;
    track->plan_number = ++pilot->plan_count;
    course_set_conditions(course, conditions);
    track->has_local_weights = !lacks_weights(pilot, track, &track->local);
    if (!plan_complete(&track->local, problem, error) ||
        !plan_complete(&track->current, problem, error) ||
        (!pilot->is_pinned && !choose_alone(pilot, track, conditions, error)) ||
        !enrolment_replan(pilot, track, conditions, error))
        return false;
    track->must_deploy = pilot->is_pinned || lacks_weights(pilot, track, &track->current);
    if (pilot->is_pinned || track->current.estimate.visits > 0)
        return true;
    /* A device that no link could help does not even probe. */
    Conditions best = experience_at_best(&pilot->experience, clock_seconds());
    course_set_conditions(course, &best);
    track->could_gain = plan_choose(&track->rival, problem, error) &&
                        is_better(&track->rival, &track->current, &problem->goal);
    return true;
}
