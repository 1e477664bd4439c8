/* One model on one shape of input, as a problem for the planner. */
#pragma once

#include "device/terms.h"
#include "net/codec.h"
#include "predict/forecast.h"

/* Seconds, or what to multiply them by. Decoding and the network are corrected apart, because a
 * machine can be good at one and poor at the other. */
typedef struct {
    double image, network;
} Work;

static inline double work_seconds(Work work, Work pace) {
    return work.image * pace.image + work.network * pace.network;
}

typedef struct {
    Link link;
    Work paces[2];              /* of each side, against its forecast */
    const double *exact_shares; /* or null; for each value: its size under zstd, or 0 if not seen */
} Conditions;

typedef struct {
    Pool pool;
    const Terms *terms;
    Part whole;
    Forecast forecasts[2]; /* for each side */
    Problem problem;
    int *node_of, *value_of; /* for each of the problem's layers, and tensors */
} Course;

/* `values` has the inputs. Free it even on failure. The problem is ready once conditions are set.
 * To rehearse is to run the model here, if its shapes depend on data (predict/rehearsal.h). */
bool course_create(Course *course, const Terms *terms, IdList inputs, const Tensor *values,
                   SystemState state, bool may_rehearse, Error *error);
void course_free(Course *course);

void course_set_conditions(Course *course, const Conditions *conditions);

/* All on the device, and not yet completed. */
bool course_new_plan(Plan *plan, Course *course, Error *error);
void course_copy_plan(Plan *to, const Plan *from, const Course *course);

/* Completes a plan from the piece of each of the graph's nodes. */
bool course_pin(Plan *plan, const Course *course, const size_t *piece_of_node, Error *error);

/* The plan by the graph's ids. */
void course_spell_out(const Course *course, const Plan *plan, size_t *piece_of_node,
                      Codec *codec_of_value);

/* Of the plan's piece `piece` on one side, uncorrected; of all pieces for SIZE_MAX. */
Work course_work(const Course *course, const Plan *plan, size_t piece, Side side);

/* The tensors that the plan sends up, or their codecs. */
ShortText course_list_sent(const Course *course, const Plan *plan, bool as_codecs);

/* "device", "edge", or those tensors. */
ShortText course_plan_name(const Course *course, const Plan *plan);
