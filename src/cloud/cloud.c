#include "cloud/cloud.h"

#include "base/clock.h"
#include "cloud/central.h"
#include "fog/document.h"
#include "fog/uplink.h"

static const double LISTEN_SECONDS = 0.02, RETRY_SECONDS = 1;

/* What a node has said since it connected. */
typedef struct {
    bool has_reported, has_caught_up;
    UplinkReport report;
    uint64_t table, offered;
} Device;

typedef struct {
    CloudSettings settings;
    const Topology *topology;
    Home home;
    Database *database;
    Links links;
    Device devices[MAX_FOG_NODES];
    TrainingRun run; /* that waits or is being trained */
    Release release;
    bool is_stale; /* those two must be read again */
    bool is_stopping;
    const Progress *progress; /* while training */
    uint64_t latest_run;
    double listen_at;
    ShortText noted;
} Cloud;

static void complain(Cloud *cloud, const Error *error) {
    ShortText text = {""};
    text_append(text.text, sizeof text, "%s", error->message);
    if (!text_equal(text.text, cloud->noted.text))
        note(cloud->settings.notes, "%s", error->message);
    cloud->noted = text;
}

static void on_link(void *context, size_t peer, bool) {
    Cloud *cloud = context;
    if (peer < cloud->topology->node_count)
        cloud->devices[peer] = (Device){};
}

static bool take_report(Cloud *cloud, size_t peer, const json_t *message, Error *error) {
    Device *device = &cloud->devices[peer];
    if (!device->has_reported &&
        !archive_register(cloud->database, &cloud->topology->nodes[peer], error))
        return false;
    device->has_reported = true;
    device->has_caught_up = json_is_true(json_object_get(message, "caught_up"));
    device->table = json_whole(message, "table");
    device->report = (UplinkReport){json_is_true(json_object_get(message, "settled")),
                                    json_whole(message, "agreed")};
    for (size_t slot = 0; slot < SHELF_SLOTS; slot++)
        device->report.holding.tags[slot] =
            (uint64_t)json_integer_value(json_array_get(json_object_get(message, "holds"), slot));
    return true;
}

/* The receipt goes out only once the readings are on disk. */
static bool take_readings(Cloud *cloud, size_t peer, const json_t *message, Error *error) {
    const json_t *readings = json_object_get(message, "readings");
    uint64_t series = json_whole(message, "series"), first = json_whole(message, "first");
    size_t count = json_array_size(readings);
    uint64_t end = first + count;
    if (count == 0 || count > READINGS_PER_MESSAGE)
        return INVALID(error, "%s sent %zu readings at once", cloud->topology->nodes[peer].name,
                       count);
    if (!archive_add_readings(cloud->database, &cloud->topology->nodes[peer], series, first,
                              readings, error))
        return false;
    links_tell(&cloud->links, peer,
               json_pack("{s:s, s:I, s:I}", "type", "stored", "series", (json_int_t)series, "end",
                         (json_int_t)end));
    return true;
}

static bool refresh(Cloud *cloud, Error *error) {
    cloud->is_stale =
        cloud->is_stale && !(archive_waiting_run(cloud->database, &cloud->run, error) &&
                             archive_latest_release(cloud->database, &cloud->release, error));
    return !cloud->is_stale;
}

static json_t *describe(Cloud *cloud, Error *error) {
    json_t *versions =
        refresh(cloud, error) ? archive_list_versions(cloud->database, error) : nullptr;
    if (!versions)
        return nullptr;
    json_t *absent = json_array();
    for (size_t n = 0; n < cloud->topology->node_count; n++)
        if (!cloud->devices[n].has_reported)
            json_array_append_new(absent, json_string(cloud->topology->nodes[n].name));
    return json_pack("{s:I, s:b, s:o, s:o, s:I}", "version", (json_int_t)cloud->release.version,
                     "switched", cloud->release.has_switched, "versions", versions, "absent",
                     absent, "training_epoch",
                     (json_int_t)(cloud->progress ? cloud->progress->epoch + 1 : 0));
}

/* The operator repeats the request with one token, to learn how the run is going. */
static json_t *request_run(Cloud *cloud, const json_t *request, Error *error) {
    TrainingRun run;
    Job job = {json_whole(request, "seed"), (size_t)json_whole(request, "step_limit")};
    cloud->is_stale = true;
    if (!archive_request_run(cloud->database, json_whole(request, "token"), job, &run, error))
        return nullptr;
    json_t *reply = describe(cloud, error);
    json_object_update_new(
        reply, json_pack("{s:{s:s, s:o, s:I, s:I, s:I}}", "run", "state", run.state.text, "problem",
                         json_text(run.problem.text), "version", (json_int_t)run.version, "rows",
                         (json_int_t)run.rows, "rows_left_out", (json_int_t)run.rows_left_out));
    return reply;
}

/* Versions are numbered from 1 without gaps. */
static json_t *roll_back(Cloud *cloud, uint64_t version, Error *error) {
    json_t *versions =
        refresh(cloud, error) ? archive_list_versions(cloud->database, error) : nullptr;
    size_t count = json_array_size(versions);
    json_decref(versions);
    if (!versions ||
        (version == 0 &&
         !archive_replaced_version(cloud->database, cloud->release.version, &version, error)))
        return nullptr;
    if (version == 0)
        (void)INVALID(error, "there is no earlier version");
    else if (version > count)
        (void)INVALID(error, "there is no version %llu; the latest is %zu",
                      (unsigned long long)version, count);
    else {
        cloud->is_stale = true;
        if (archive_release(cloud->database, version, error))
            return describe(cloud, error);
    }
    return nullptr;
}

static json_t *answer_operator(Cloud *cloud, const json_t *request) {
    const char *type = json_word(request, "type");
    Error error = {CLEAVE_ERROR_MEMORY, "out of memory"};
    json_t *reply = text_equal(type, "train") ? request_run(cloud, request, &error)
                    : text_equal(type, "rollback")
                        ? roll_back(cloud, json_whole(request, "version"), &error)
                        : describe(cloud, &error);
    return reply ? reply : json_pack("{s:o}", "error", json_text(error.message));
}

/* A node that is hung up on connects again, and sends again what has no receipt. */
static void on_message(void *context, size_t peer, json_t *message) {
    Cloud *cloud = context;
    Error error;
    if (peer >= cloud->topology->node_count) {
        links_tell(&cloud->links, peer, answer_operator(cloud, message));
    } else if (!(text_equal(json_word(message, "type"), "readings") ? take_readings : take_report)(
                   cloud, peer, message, &error)) {
        complain(cloud, &error);
        links_drop(&cloud->links, peer, error.message);
    }
}

static void attend(Cloud *cloud, double until) {
    struct pollfd stop = {cloud->settings.stop, POLLIN};
    links_wait(&cloud->links, until, &stop, 1);
    cloud->is_stopping |= stop.revents != 0;
}

static bool carry_on(void *context, const Progress *progress, Error *error) {
    Cloud *cloud = context;
    if (clock_seconds() >= cloud->listen_at) {
        cloud->progress = progress;
        attend(cloud, 0);
        links_flush(&cloud->links);
        cloud->progress = nullptr;
        cloud->listen_at = clock_seconds() + LISTEN_SECONDS;
    }
    return (!cloud->is_stopping && cloud->run.id == cloud->latest_run) ||
           FAIL(error, CLEAVE_ERROR_DROPPED, "the training was called off");
}

/* A run that the database could not serve stays waiting, and is trained again. */
static bool train_if_ready(Cloud *cloud, Error *error) {
    const Topology *topology = cloud->topology;
    uint64_t tables[MAX_FOG_NODES] = {};
    for (size_t n = 0; n < topology->node_count; n++) {
        if (!cloud->devices[n].has_caught_up && topology->nodes[n].role != FOG_HIDDEN)
            return true;
        tables[n] = cloud->devices[n].table;
    }
    TrainingRun run = cloud->run;
    cloud->latest_run = run.id;
    Network network;
    bool ok = central_train(&network, topology, &run,
                            &(CentralTraining){cloud->database, tables, carry_on, cloud}, error);
    if (ok)
        ok = archive_finish_run(cloud->database, &run, &network, error);
    else if (error->status == CLEAVE_ERROR_INVALID)
        ok = archive_fail_run(cloud->database, &run, error->message, error);
    else
        ok = error->status == CLEAVE_ERROR_DROPPED;
    network_free(&network);
    cloud->is_stale = true;
    return ok;
}

/* After the switch, weights go only to a node that has lost its own. */
static bool hand_out(Cloud *cloud, Error *error) {
    Release *release = &cloud->release;
    size_t switched = 0;
    for (size_t n = 0; n < cloud->topology->node_count; n++) {
        Device *device = &cloud->devices[n];
        UplinkReport report = device->report;
        switched += report.is_settled && report.agreed == release->tag;
        if (!device->has_reported || device->offered == release->tag ||
            holding_has(report.holding, release->tag) ||
            (release->has_switched && (!report.is_settled || report.agreed)))
            continue;
        json_t *state =
            archive_load_state(cloud->database, release, &cloud->topology->nodes[n], error);
        if (!state)
            return false;
        device->offered = release->tag;
        links_tell(&cloud->links, n, json_pack("{s:s, s:o}", "type", "weights", "state", state));
    }
    if (release->has_switched || switched < cloud->topology->node_count)
        return true;
    release->has_switched = archive_mark_switched(cloud->database, release, error);
    return release->has_switched;
}

static void serve(Cloud *cloud) {
    for (cloud->is_stale = true; !cloud->is_stopping;) {
        Error error;
        bool ok = refresh(cloud, &error) && (!cloud->run.id || train_if_ready(cloud, &error)) &&
                  refresh(cloud, &error) && (!cloud->release.id || hand_out(cloud, &error));
        if (!ok)
            complain(cloud, &error);
        attend(cloud, ok && !cloud->run.id ? INFINITY : clock_seconds() + RETRY_SECONDS);
    }
}

bool cloud_run(const CloudSettings *settings, Error *error) {
    const Topology *topology = settings->topology;
    const FogNode *own = &topology->nodes[topology->node_count];
    Cloud cloud = {*settings, topology};
    Path file;
    bool ok =
        home_open(&cloud.home, topology, own, error) &&
        home_file(&file, &cloud.home, "cloud.sqlite", error) &&
        (cloud.database = sql_open(settings->database ? settings->database : file.text, error)) &&
        archive_prepare(cloud.database, topology, error) &&
        links_open(&cloud.links, topology, own, (LinkEvents){on_link, nullptr, on_message, &cloud},
                   error);
    if (ok)
        serve(&cloud);
    links_close(&cloud.links);
    sql_close(cloud.database);
    home_close(&cloud.home);
    return ok;
}
