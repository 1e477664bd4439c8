/* The pilot's life, and what it learns. */
#include "base/clock.h"
#include "device/pilot_state.h"

/* After a failure the server is left alone for this many times as long as the failure took. So a
 * hung server costs a tenth of the time, and one that refused at once is tried again at once. */
enum { PAUSE_FACTOR = 10, LONGEST_PAUSE_SECONDS = 60, LONGEST_UNPINNED_PAUSE_SECONDS = 1 };

static bool read_cuts(Pilot *pilot, const cleave_edge_options *options, Error *error) {
    const Model *model = pilot->terms.model;
    pilot->is_pinned = options->cut_count > 0 && !cut_is_word(options, "auto");
    if (!pilot->is_pinned || cut_is_word(options, "edge"))
        return true;
    Part whole;
    pilot->frontier_count = options->cut_count;
    pilot->frontiers =
        cuts_parse(&model->graph, options->cuts, options->cut_count, &pilot->pool, error);
    /* Only to report a wrong cut now. */
    return pilot->frontiers &&
           part_trace(&whole, &model->graph, model_first_inputs(model), model->graph.outputs,
                      &pilot->pool, error) &&
           part_assign(&whole, &model->graph, pilot->frontiers, pilot->frontier_count, &pilot->pool,
                       error);
}

Pilot *pilot_create(const Model *model, size_t threads, const char *url,
                    const cleave_edge_options *options, Error *error) {
    Pilot *pilot = memory_aligned(sizeof *pilot, error);
    if (!pilot)
        return nullptr;
    *pilot = (Pilot){.lock = PTHREAD_MUTEX_INITIALIZER,
                     .holders = 1,
                     .needs_greeting = true,
                     .needs_measuring = true,
                     .courier = {.changed = PTHREAD_COND_INITIALIZER,
                                 .credit = options->data_budget ? 0 : INFINITY}};
    Digest id;
    monitor_read(&pilot->monitor);
    bool ok = terms_read(&pilot->terms, model, threads, options, error) &&
              read_cuts(pilot, options, error) &&
              (!url || endpoint_read(&pilot->endpoint, url, error)) && digest_random(&id, error) &&
              stock_create(&pilot->stock, &pilot->terms, &pilot->pool, error) &&
              needs_create(&pilot->needs, &model->graph, &pilot->pool, error) &&
              needs_create(&pilot->courier.load, &model->graph, &pilot->pool, error) &&
              (pilot->experience.exact_shares =
                   POOL_NEW(&pilot->pool, double, model->graph.value_count, error));
    if (!ok) {
        pilot_release(pilot);
        return nullptr;
    }
    memcpy(pilot->enrolment.application.id, id.text, MEMBER_ID_DIGITS);
    return pilot;
}

void pilot_hold(Pilot *pilot) {
    pthread_mutex_lock(&pilot->lock);
    pilot->holders++;
    pthread_mutex_unlock(&pilot->lock);
}

void pilot_release(Pilot *pilot) {
    pthread_mutex_lock(&pilot->lock);
    bool was_last = --pilot->holders == 0;
    pthread_mutex_unlock(&pilot->lock);
    if (!was_last)
        return;
    courier_stop(pilot);
    pilot_forget_tracks(pilot);
    terms_free(&pilot->terms);
    pool_free(&pilot->pool);
    free(pilot);
}

bool pilot_is_pinned(const Pilot *pilot) { return pilot->is_pinned; }
Terms *pilot_terms(Pilot *pilot) { return &pilot->terms; }

bool pilot_open_remote(Pilot *pilot, Remote *remote, Error *error) {
    return remote_open(remote, &pilot->endpoint, &pilot->stock, error);
}

/* Requests that overlap slow each other, which says nothing of the device. */
void pilot_note_local(Pilot *pilot, double wall_seconds, Work cpu, Work predicted, Work whole) {
    pthread_mutex_lock(&pilot->lock);
    const SystemState *state = &pilot->monitor.state;
    size_t threads = pilot->terms.device_threads;
    if (pilot->running <= 1) {
        double stretch =
            experience_note_stretch(&pilot->experience, wall_seconds, cpu.image + cpu.network,
                                    state->frequency_cap / system_share(state, threads));
        /* Work that outran its quota owes the time. */
        stretch = fmax(stretch, (double)threads / state->quota);
        experience_note_work(&pilot->experience, SIDE_DEVICE,
                             (Work){stretch * cpu.image, stretch * cpu.network}, predicted, whole,
                             clock_seconds());
    }
    pthread_mutex_unlock(&pilot->lock);
}

void pilot_note_coding(Pilot *pilot, int value, double share) {
    pthread_mutex_lock(&pilot->lock);
    double *known = &pilot->experience.exact_shares[value];
    *known = *known ? *known + 0.2 * (share - *known) : share;
    pilot->experience.uncoded_requests = 0;
    pthread_mutex_unlock(&pilot->lock);
}

void pilot_note_receipt(Pilot *pilot, const Receipt *receipt, Work predicted, Work whole,
                        double expected_seconds) {
    Experience *experience = &pilot->experience;
    Transfer transfer = receipt->transfer;
    pthread_mutex_lock(&pilot->lock);
    /* Requests that overlap share the link, so it carried all of their bytes in this time. */
    size_t sharing = MAX(pilot->running - pilot->is_taking_whole_frame, 1);
    transfer.bytes_up *= sharing;
    link_note(&experience->link, transfer);
    experience->queue_seconds +=
        0.3 * ((sharing > 1 ? 0 : receipt->queue_seconds) - experience->queue_seconds);
    if (receipt->setup_seconds == 0) {
        experience_note_work(experience, SIDE_EDGE, receipt->work, predicted, whole,
                             clock_seconds());
        experience_note_reply(experience,
                              transfer.seconds + receipt->queue_seconds + receipt->edge_seconds,
                              expected_seconds);
    }
    if (receipt->has_ruling)
        enrolment_note_ruling(pilot, &receipt->ruling);
    pilot->is_in_outage = pilot->needs_greeting = false;
    pthread_mutex_unlock(&pilot->lock);
}

/* A profile that the user gave stays, but the server says how many threads it runs. */
static void note_greeting(Pilot *pilot, const Greeting *greeting) {
    Terms *terms = &pilot->terms;
    bool is_new =
        terms->edge_threads != greeting->threads ||
        (!terms->edge.predictors && !text_equal(profile_identity(&terms->edge).text,
                                                profile_identity(&greeting->machine).text));
    if (is_new) {
        pilot_forget_tracks(pilot);
        terms->edge = terms->edge.predictors ? terms->edge : greeting->machine;
        terms->edge_threads = greeting->threads;
    }
    pilot->experience.edge_slowing = 1 / greeting->share;
    pilot->experience.queue_seconds = greeting->queue_seconds;
    if (greeting->has_ruling)
        enrolment_note_ruling(pilot, &greeting->ruling);
    pilot->has_met_server = true;
}

enum { PROBES_PER_GREETING = 8 };

static bool exchange(Pilot *pilot, Remote *remote, Transfer *transfer, Error *error) {
    Greeting greeting;
    json_t *header = json_object();
    pthread_mutex_unlock(&pilot->lock);
    pilot_apply(pilot, header);
    bool ok = remote_probe(remote, header, transfer, &greeting, error);
    pthread_mutex_lock(&pilot->lock);
    if (ok) {
        note_greeting(pilot, &greeting);
        link_note(&pilot->experience.link, *transfer);
    }
    return ok;
}

static bool survey(Pilot *pilot, Remote *remote, Error *error) {
    pthread_mutex_unlock(&pilot->lock);
    bool ok = stock_survey(&pilot->stock, remote->http, error);
    pthread_mutex_lock(&pilot->lock);
    pilot->needs_survey = false;
    pilot->epoch++;
    return ok;
}

/* Empty trips time the round trip. The first on a new connection is slow. */
static bool greet_and_measure(Pilot *pilot, Remote *remote, Error *error) {
    LinkMonitor *link = &pilot->experience.link;
    bool measures = pilot->needs_measuring && !pilot->is_pinned;
    bool is_due =
        pilot->needs_greeting || !measures || ++pilot->probe_count % PROBES_PER_GREETING == 0;
    pilot->needs_measuring = false;
    for (int greetings = pilot->has_met_server ? is_due : 2; greetings > 0; greetings--)
        if (!exchange(pilot, remote, &(Transfer){}, error))
            return false;
    for (Transfer up = {}; measures && (up.bytes_up = link_take_probe(link, up));) {
        up.bytes_down = 0;
        if (!exchange(pilot, remote, &up, error))
            return false;
    }
    Transfer down = {};
    if (measures && (pilot->times_downlink || link->down.bytes > 0) &&
        (down.bytes_down = link_take_downward_probe(link)) &&
        !exchange(pilot, remote, &down, error))
        return false;
    pilot->measured_time = measures ? clock_seconds() : pilot->measured_time;
    return true;
}

bool pilot_probe(Pilot *pilot, Remote *remote, Error *error) {
    pthread_mutex_lock(&pilot->lock);
    pilot->is_probing = true;
    bool ok = pilot->needs_survey && !pilot->needs_greeting
                  ? survey(pilot, remote, error)
                  : greet_and_measure(pilot, remote, error);
    pilot->is_probing = false;
    pilot->needs_greeting &= !ok;
    pthread_mutex_unlock(&pilot->lock);
    return ok;
}

bool pilot_has_met_server(Pilot *pilot) {
    pthread_mutex_lock(&pilot->lock);
    bool has_met = pilot->has_met_server;
    pthread_mutex_unlock(&pilot->lock);
    return has_met;
}

/* Without a pinned cut, the server is tried again in the background, which costs nobody time. */
bool pilot_note_failure(Pilot *pilot, double wasted_seconds) {
    pthread_mutex_lock(&pilot->lock);
    bool begins = !pilot->is_in_outage;
    pilot->retry_time = clock_seconds() + fmin(PAUSE_FACTOR * wasted_seconds,
                                               pilot->is_pinned ? LONGEST_PAUSE_SECONDS
                                                                : LONGEST_UNPINNED_PAUSE_SECONDS);
    pilot->is_in_outage = true;
    pilot->needs_greeting |= wasted_seconds > 0;
    pthread_mutex_unlock(&pilot->lock);
    return begins;
}

bool pilot_may_call(Pilot *pilot) {
    pthread_mutex_lock(&pilot->lock);
    bool may = clock_seconds() >= pilot->retry_time;
    pthread_mutex_unlock(&pilot->lock);
    return may;
}

void pilot_forgive(Pilot *pilot) {
    pthread_mutex_lock(&pilot->lock);
    pilot->is_in_outage = false;
    pilot->needs_greeting = !pilot->has_met_server;
    pilot->retry_time = 0;
    pthread_mutex_unlock(&pilot->lock);
}
