/* One request's turn at the engine: waiting for it, pausing for others, and the counts. */
#include "base/clock.h"
#include "edge/server_state.h"

typedef struct {
    Meter meter; /* first, so that it leads back here */
    Server *server;
    Turn turn;
} Shift;

/* The model that runs is the catalog's latest, and its inputs may lie in the unpacker. */
static void pause_for_others(Meter *meter) {
    Shift *shift = (Shift *)meter;
    Server *server = shift->server;
    if (clock_seconds() < shift->turn.next_offer)
        return;
    Unpacker unpacker = server->unpacker;
    server->unpacker = (Unpacker){.limit = unpacker.limit};
    const Hosted *hosted = catalog_pause(&server->catalog);
    double seconds = scheduler_offer(&server->scheduler, &shift->turn, !*hosted->owner);
    catalog_resume(&server->catalog);
    unpacker_free(&server->unpacker);
    server->unpacker = unpacker;
    meter->deadline += seconds;
    meter->program_seconds -= seconds;
}

int call_with_turn(const Call *call, const Digest *model, double patience_seconds, bool is_live,
                   TurnWork *work, void *context, Error *error) {
    Server *server = call->server;
    Shift shift = {
        {.may_pause = pause_for_others}, server, roll_turn(&server->roll, call->caller->client)};
    Turn *turn = &shift.turn;
    Meter *meter = &shift.meter;
    turn->patience_seconds = patience_seconds;
    turn->is_live = is_live;
    turn->model = model->text;
    memcpy(turn->owner, call->caller->credential.owner, sizeof turn->owner);
    int status = scheduler_enter(&server->scheduler, turn, error);
    double seconds = 0;
    if (status == HTTP_OK) {
        meter->deadline = turn->start + server->options.time_limit_ms / 1e3;
        status = work(context, meter, turn, error);
        if (meter->setup_seconds > 0 || status != HTTP_OK || server->catalog.has_grown)
            catalog_trim(&server->catalog);
        seconds = clock_seconds() - turn->start - meter->setup_seconds;
        scheduler_leave(&server->scheduler, turn, meter->setup_seconds);
        roll_note_work(&server->roll, call->caller->client, seconds);
    }
    metrics_count(&server->metrics, status, turn->queue_seconds + seconds);
    return status;
}
