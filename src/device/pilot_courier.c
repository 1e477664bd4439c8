/* Moves weights on a thread and a connection of their own, in pieces, between requests. */
#include "base/clock.h"
#include "device/pilot_state.h"
#include "plan/estimate.h"

/* A piece takes this long on the link: little if requests want it too. Plans are made again so many
 * times on the way, since each new cut has to be packed. */
static const double SHARING_SECONDS = 0.025, ALONE_SECONDS = 0.25;
enum { SMALLEST_PIECE = 8 << 10, STAGES = 4, FIRST_PAUSE_SECONDS = 2, LONGEST_PAUSE_SECONDS = 300 };

void pilot_take_link(Pilot *pilot) {
    pthread_mutex_lock(&pilot->lock);
    pilot->courier.link_users++;
    pthread_mutex_unlock(&pilot->lock);
}

/* One piece goes after each request even if the next follows at once, or none ever would. */
void pilot_yield_link(Pilot *pilot) {
    pthread_mutex_lock(&pilot->lock);
    pilot->courier.link_users--;
    pilot->courier.has_gap = true;
    pthread_cond_signal(&pilot->courier.changed);
    pthread_mutex_unlock(&pilot->lock);
}

/* The size of the next piece; 0 if it is to stop. */
static size_t await_link(Pilot *pilot, Side side) {
    Courier *courier = &pilot->courier;
    while (!courier->stops &&
           ((courier->link_users > 0 && !courier->has_gap) || courier->credit < 1))
        pthread_cond_wait(&courier->changed, &pilot->lock);
    courier->has_gap = false;
    const Track *track = pilot->tracks.items[0];
    Link link = link_estimate(&pilot->experience.link);
    double seconds =
        fmax(track && track->current.estimate.visits == 0 ? ALONE_SECONDS : SHARING_SECONDS,
             link.round_trip_seconds);
    double bytes =
        fmax(seconds * (side == SIDE_EDGE ? link.up_rate : link.down_rate), SMALLEST_PIECE);
    return courier->stops ? 0 : (size_t)fmin(fmin(bytes, courier->credit), INT32_MAX);
}

static bool carry_piece(Pilot *pilot, Parcel parcel, double *moved) {
    Courier *courier = &pilot->courier;
    size_t most = await_link(pilot, parcel.side);
    bool was_alone = courier->link_users == 0;
    Transfer transfer = {};
    Error problem;
    pthread_mutex_unlock(&pilot->lock);
    bool ok =
        most > 0 && stock_move(&pilot->stock, courier->http, parcel, most, &transfer, &problem);
    pthread_mutex_lock(&pilot->lock);
    double bytes = (double)(parcel.side == SIDE_EDGE ? transfer.bytes_up : transfer.bytes_down);
    courier->credit -= bytes;
    *moved += bytes;
    /* After the last piece the whole blob is checked, which is not the link's time. */
    if (ok && was_alone && courier->link_users == 0 && !courier->has_gap &&
        stock_lacks(&pilot->stock, parcel) > 0)
        link_note(&pilot->experience.link, transfer);
    if (!ok && !courier->stops && courier->pause_seconds == 0) {
        courier->problem = problem;
        courier->has_problem = true;
    }
    return ok;
}

static bool carry_load(void *argument) {
    Pilot *pilot = argument;
    Courier *courier = &pilot->courier;
    const Needs *load = &courier->load;
    double stage = (load->bytes[SIDE_DEVICE] + load->bytes[SIDE_EDGE]) / STAGES, moved = 0;
    bool ok = true;
    pthread_mutex_lock(&pilot->lock);
    /* The graph is last in the list, but no layer is of use without it. */
    for (size_t i = 0; ok && i <= load->count; i++) {
        Parcel parcel = i > 0 ? load->parcels[i - 1] : graph_parcel(&pilot->stock);
        while (ok && load->bytes[parcel.side] > 0 &&
               pilot->stock.lacking[parcel.side][parcel.item] > 0)
            ok = carry_piece(pilot, parcel, &moved);
        if (moved > stage)
            moved = 0, pilot->epoch++;
    }
    pilot->epoch++;
    courier->pause_seconds =
        ok ? 0 : CLAMP(2 * courier->pause_seconds, FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS);
    courier->retry_time = clock_seconds() + courier->pause_seconds;
    courier->requests = ok ? 0 : courier->requests;
    pilot->stock.is_surveyed = pilot->stock.is_surveyed && ok;
    courier->is_working = false;
    pthread_mutex_unlock(&pilot->lock);
    return ok;
}

/* A stream of unknown length is taken to go on for as long again as it has. */
static bool upload_repays(const Pilot *pilot, const Track *track, const Conditions *conditions,
                          double score) {
    const Goal *goal = &pilot->terms.goal;
    double bytes = track->wish_bytes[SIDE_EDGE], seconds = bytes / conditions->link.up_rate;
    double cost =
        goal->objective == OBJECTIVE_ENERGY
            ? seconds * goal->power.radio_base + bytes * MEGABITS_PER_BYTE * goal->power.per_mbit_up
            : seconds;
    double expected = pilot->terms.expected_requests, saving = score - track->wish.estimate.score;
    double left = expected > pilot->enrolment.application.requests - 1
                      ? expected - pilot->enrolment.application.requests
                      : pilot->courier.requests;
    return bytes > 0 && saving > LEAST_GAIN * score && left * saving > cost;
}

/* A device that has room for the whole of a published model fetches it, to do without the server.
 */
static const Plan *plan_to_serve(Pilot *pilot, Track *track, const Conditions *conditions,
                                 Standing standing) {
    if (standing.is_chosen && track->wish_bytes[SIDE_DEVICE] > 0)
        return &track->wish;
    if (standing.is_most_hopeful && pilot->stock.is_surveyed &&
        upload_repays(pilot, track, conditions, standing.score))
        return &track->wish;
    return standing.is_chosen && !track->has_local_weights && track->local.estimate.is_feasible
               ? &track->local
               : nullptr;
}

void courier_consider(Pilot *pilot, Track *track, const Conditions *conditions, Standing standing) {
    Courier *courier = &pilot->courier;
    Needs *load = &courier->load;
    courier->requests++;
    if (pilot->is_pinned || courier->is_working || pilot->needs_greeting ||
        clock_seconds() < courier->retry_time)
        return;
    const Plan *plan = plan_to_serve(pilot, track, conditions, standing);
    if (!plan || !needs_list(load, &track->course, plan, &pilot->stock) ||
        (load->bytes[SIDE_DEVICE] == 0 && load->edge_bytes > (double)pilot->stock.room))
        return;
    if (!pilot->stock.is_surveyed)
        load->bytes[SIDE_EDGE] = 0;
    if (load->bytes[SIDE_DEVICE] == 0 &&
        needs_start_at_end(&track->course, plan, &track->scratch, conditions))
        needs_reverse(load);
    Error ignored; /* it is tried again with the next request */
    courier->is_working =
        (courier->http || (courier->http = http_client_create(&pilot->endpoint, &ignored))) &&
        flight_wait(&courier->flight, INFINITY) &&
        flight_launch(&courier->flight, carry_load, pilot, &ignored);
}

void courier_stop(Pilot *pilot) {
    Courier *courier = &pilot->courier;
    pthread_mutex_lock(&pilot->lock);
    courier->stops = true;
    pthread_cond_signal(&courier->changed);
    pthread_mutex_unlock(&pilot->lock);
    http_client_abort(courier->http);
    flight_stop(&courier->flight);
    http_client_free(courier->http);
}

bool pilot_take_transfer_problem(Pilot *pilot, Error *problem) {
    pthread_mutex_lock(&pilot->lock);
    bool has_problem = pilot->courier.has_problem;
    if (has_problem)
        *problem = pilot->courier.problem;
    pilot->courier.has_problem = false;
    pthread_mutex_unlock(&pilot->lock);
    return has_problem;
}
