/* Training and scoring for the nodes in this process: one on a real node, and all of them in the
 * cloud. Both modes run this code, and differ only in how values pass between nodes. */
#pragma once

#include "fog/neurons.h"

enum { FEWEST_ROWS = 10 };

/* An actuator's loss on the validation rows, and the impurity of its labels.
 */
typedef struct {
    double sum, impurity;
} Losses;

static inline void losses_add(Losses *total, Losses more) {
    total->sum += more.sum;
    total->impurity += more.impurity;
}

/* Zeroed but for its node, it can be freed. */
typedef struct {
    const FogNode *node;
    NodeState state;
    const double *readings; /* a sensor's or an actuator's, one for each row */
    Neurons neurons;        /* not for a sensor */
    float *outputs;
    Losses losses;
} Member;

typedef struct Team Team;
typedef bool MemberStep(Team *team, Member *member, Error *error);

typedef struct {
    /* `steps` is how many updates the weights have had. */
    bool (*begin_round)(Team *team, size_t steps, Error *error);
    MemberStep *take_inputs, *give_outputs, *take_residuals, *give_residuals;
    /* Gives the sum of all actuators' losses. */
    bool (*add_losses)(Team *team, Losses *total, Error *error);
    /* Each member's state is up to date, and can be resumed from. */
    bool (*end_epoch)(Team *team, Error *error);
} Exchange;

struct Team {
    const Topology *topology;
    Member *members; /* in the topology's order */
    size_t member_count;
    const Exchange *exchange;
    void *context;
    size_t batch;
    Pool pool;
};

/* Readies each member's neurons from its state. Call team_stop after it, even if it fails. */
bool team_start(Team *team, size_t batch, Error *error);
void team_stop(Team *team);

/* The rows whose bit is not set. */
typedef struct {
    size_t *items, count;
} Rows;

bool rows_usable(Rows *rows, const uint8_t *unusable, size_t row_count, Pool *pool, Error *error);

typedef struct {
    uint64_t seed;
    size_t step_limit; /* 0 leaves stopping to the validation rows */
} Job;

/* Goes on from states that are in training, and starts others from the seed. It leaves in each
 * state the weights of an early epoch whose validation loss is within the tolerance of the least,
 * or those after the last step if the steps are limited. */
bool team_train(Team *team, Rows rows, Job job, Error *error);

/* Runs the rows forwards. For an actuator, `answers` gets what column_decode gives for each. */
bool team_answer(Team *team, Rows rows, double *answers, Error *error);
