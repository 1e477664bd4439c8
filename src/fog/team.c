#include "fog/team.h"

#include "fog/column.h"

/* A smaller fall in the validation loss does not put off stopping. */
static const double LEAST_GAIN = 1e-3;
enum { ANSWER_BATCH = 64 };

/* A small table's epoch is a step or two, and a few of those can pass before learning shows. */
enum { PATIENCE_STEPS = 10 };

bool team_start(Team *team, size_t batch, Error *error) {
    const Topology *topology = team->topology;
    team->batch = batch;
    for (size_t m = 0; m < team->member_count; m++) {
        Member *member = &team->members[m];
        FogRole role = member->node->role;
        if (role != FOG_SENSOR &&
            !neurons_start(&member->neurons, &member->state,
                           role == FOG_HIDDEN ? topology->squash : SQUASH_NONE, batch,
                           &topology->training, error))
            return false;
        member->outputs = role == FOG_SENSOR
                              ? POOL_NEW(&team->pool, float, batch * member->state.neurons, error)
                              : member->neurons.outputs;
        if (!member->outputs)
            return false;
    }
    return true;
}

void team_stop(Team *team) {
    for (size_t m = 0; m < team->member_count; m++)
        neurons_free(&team->members[m].neurons);
    pool_free(&team->pool);
}

bool rows_usable(Rows *rows, const uint8_t *unusable, size_t row_count, Pool *pool, Error *error) {
    *rows = (Rows){POOL_NEW(pool, size_t, row_count, error)};
    for (size_t row = 0; rows->items && row < row_count; row++)
        if (!(unusable[row / 8] >> row % 8 & 1))
            rows->items[rows->count++] = row;
    return rows->items != nullptr;
}

static Rows batch_at(const Team *team, Rows rows, size_t first) {
    return (Rows){rows.items + first, MIN(team->batch, rows.count - first)};
}

/* A short batch is filled with what the last one left, which nobody reads. */
static bool forward(Team *team, Rows batch, Error *error) {
    const Exchange *exchange = team->exchange;
    if (!exchange->begin_round(team, team->members->state.progress.steps, error))
        return false;
    for (size_t m = 0; m < team->member_count; m++) {
        Member *member = &team->members[m];
        const FogNode *node = member->node;
        for (size_t i = 0; node->role == FOG_SENSOR && i < batch.count; i++)
            column_encode(member->outputs + i * node->neurons, member->readings[batch.items[i]],
                          node, member->state.scaling);
        if ((node->role != FOG_SENSOR && (!exchange->take_inputs(team, member, error) ||
                                          !neurons_forward(&member->neurons, error))) ||
            (node->role != FOG_ACTUATOR && !exchange->give_outputs(team, member, error)))
            return false;
    }
    return true;
}

/* Adds the batch's loss to the actuator's, and leaves the residuals of its mean. */
static void compare(Member *actuator, Rows batch) {
    size_t width = actuator->node->neurons;
    float *residuals = actuator->neurons.output_residuals;
    for (size_t i = 0; i < batch.count; i++)
        actuator->losses.sum += column_loss(residuals + i * width, actuator->outputs + i * width,
                                            actuator->readings[batch.items[i]], actuator->node,
                                            actuator->state.scaling);
    for (size_t i = 0; i < batch.count * width; i++)
        residuals[i] /= (float)batch.count;
}

static bool backward(Team *team, Rows batch, Error *error) {
    const Exchange *exchange = team->exchange;
    for (size_t m = team->member_count; m-- > 0;) {
        Member *member = &team->members[m];
        const FogNode *node = member->node;
        member->state.progress.steps++;
        if (node->role == FOG_SENSOR)
            continue;
        if (node->role == FOG_ACTUATOR)
            compare(member, batch);
        if ((node->role == FOG_HIDDEN && !exchange->take_residuals(team, member, error)) ||
            !neurons_learn(&member->neurons, (float)team->topology->training.rate, error) ||
            (node->layer > 1 && !exchange->give_residuals(team, member, error)))
            return false;
    }
    return true;
}

static bool validate(Team *team, Rows rows, Losses *total, Error *error) {
    for (size_t m = 0; m < team->member_count; m++)
        team->members[m].losses.sum = 0;
    for (size_t first = 0; first < rows.count; first += team->batch) {
        if (!forward(team, batch_at(team, rows, first), error))
            return false;
        for (size_t m = 0; m < team->member_count; m++)
            if (team->members[m].node->role == FOG_ACTUATOR)
                compare(&team->members[m], batch_at(team, rows, first));
    }
    return team->exchange->add_losses(team, total, error) &&
           (isfinite((float)total->sum) ||
            INVALID(error, "training diverged; lower \"rate\" in topology.json"));
}

static void shuffle(Rows shuffled, Rows rows, uint64_t seed, size_t epoch) {
    random_order(&(Random){seed << 32 | epoch}, shuffled.items, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        shuffled.items[i] = rows.items[shuffled.items[i]];
}

static void copy_set(NodeState *state, size_t to, size_t from) {
    memcpy(state->sets[to], state->sets[from], state_parameter_count(state) * sizeof(float));
}

static bool has_ended(const Progress *progress, Job job, const TrainingSettings *settings) {
    if (job.step_limit > 0)
        return progress->steps >= job.step_limit;
    size_t waited = progress->epoch - progress->best.epoch;
    size_t steps_waited = waited * (progress->steps / progress->epoch);
    return progress->epoch >= settings->epochs ||
           (waited >= settings->patience && steps_waited >= PATIENCE_STEPS * settings->patience);
}

/* The last small gains come from detail that does not outlast a change of season, so an earlier
 * epoch that is nearly as good is preferred. The candidates lie evenly within that slack. */
static void nominate(NodeState *state, double slack) {
    Progress *progress = &state->progress;
    Candidate best = progress->best, *candidates = progress->candidates;
    size_t *count = &progress->candidate_count;
    bool is_added =
        *count == 0 || best.loss < candidates[*count - 1].loss - slack / (MAX_CANDIDATES - 1);
    while (*count + is_added > MAX_CANDIDATES ||
           (*count > 0 && candidates->loss > best.loss + slack)) {
        for (size_t i = 1; i < *count; i++) {
            candidates[i - 1] = candidates[i];
            copy_set(state, SET_CANDIDATES + i - 1, SET_CANDIDATES + i);
        }
        --*count;
    }
    if (is_added) {
        candidates[*count] = best;
        copy_set(state, SET_CANDIDATES + (*count)++, SET_CURRENT);
    }
}

static void close_epoch(Team *team, Job job, float loss, double impurity) {
    const TrainingSettings *settings = &team->topology->training;
    for (size_t m = 0; m < team->member_count; m++) {
        NodeState *state = &team->members[m].state;
        Progress *progress = &state->progress;
        if (state->inputs)
            neurons_save(&team->members[m].neurons, state);
        progress->epoch++;
        if (job.step_limit > 0)
            progress->candidate_count = 0;
        if (progress->candidate_count == 0 || loss < progress->best.loss * (1 - LEAST_GAIN)) {
            progress->best = (Candidate){progress->epoch, loss};
            nominate(state, fmin(settings->tolerance * impurity, (double)loss));
        }
        state->is_training = !has_ended(progress, job, settings);
        if (!state->is_training)
            copy_set(state, SET_CURRENT, SET_CANDIDATES);
    }
}

/* Rows that do not fill a batch wait for another epoch's order. */
static bool run_epoch(Team *team, Rows order, Rows validation, Job job, Error *error) {
    const Progress *progress = &team->members->state.progress;
    for (size_t first = 0; first + team->batch <= order.count; first += team->batch) {
        if (job.step_limit > 0 && progress->steps >= job.step_limit)
            break;
        Rows batch = batch_at(team, order, first);
        if (!forward(team, batch, error) || !backward(team, batch, error))
            return false;
    }
    Losses total;
    if (!validate(team, validation, &total, error))
        return false;
    close_epoch(team, job, (float)(total.sum / (double)validation.count), total.impurity);
    return team->exchange->end_epoch(team, error);
}

static bool run_epochs(Team *team, Rows rows, Job job, Error *error) {
    const TrainingSettings *settings = &team->topology->training;
    Rows split = {POOL_NEW(&team->pool, size_t, rows.count, error), rows.count};
    size_t held_out = MAX((size_t)((double)rows.count * settings->validation), 1);
    Rows order = {POOL_NEW(&team->pool, size_t, rows.count, error), rows.count - held_out};
    if (!split.items || !order.items)
        return false;
    shuffle(split, rows, job.seed, 0);
    Rows learnt = {split.items, order.count}, validation = {split.items + order.count, held_out};
    for (size_t m = 0; m < team->member_count; m++) {
        Member *member = &team->members[m];
        if (member->node->role == FOG_ACTUATOR)
            member->losses.impurity =
                column_impurity(member->readings, learnt.items, learnt.count, member->node);
        if (member->state.is_training)
            continue;
        member->state.is_training = true;
        state_randomise(&member->state, team->topology, member->node, job.seed);
        if (member->node->role != FOG_HIDDEN)
            member->state.scaling =
                column_measure(member->readings, learnt.items, learnt.count, member->node);
    }
    bool ok = team_start(team, MIN(settings->batch, learnt.count), error);
    for (const NodeState *state = &team->members->state; ok && state->is_training;) {
        shuffle(order, learnt, job.seed, state->progress.epoch + 1);
        ok = run_epoch(team, order, validation, job, error);
    }
    return ok;
}

bool team_train(Team *team, Rows rows, Job job, Error *error) {
    if (rows.count < FEWEST_ROWS)
        return INVALID(error, "training needs %d rows with every reading and label, and has %zu",
                       FEWEST_ROWS, rows.count);
    bool ok = run_epochs(team, rows, job, error);
    team_stop(team);
    return ok;
}

bool team_answer(Team *team, Rows rows, double *answers, Error *error) {
    const Member *last = &team->members[team->member_count - 1];
    size_t width = MAX(last->node->classes.count, 1);
    bool ok = team_start(team, ANSWER_BATCH, error);
    for (size_t first = 0; ok && first < rows.count; first += team->batch) {
        Rows batch = batch_at(team, rows, first);
        ok = forward(team, batch, error);
        for (size_t i = 0; ok && last->node->role == FOG_ACTUATOR && i < batch.count; i++) {
            double answer[MAX_CLASSES];
            column_decode(answer, last->outputs + i * last->node->neurons, last->node,
                          last->state.scaling);
            memcpy(answers + (first + i) * width, answer, width * sizeof(double));
        }
    }
    team_stop(team);
    return ok;
}
