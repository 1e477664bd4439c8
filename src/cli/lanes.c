#include "cli/lanes.h"

#include "cli/planning.h"

enum { FIRST_ALONE = 2 };

bool lanes_open(Lanes *lanes, Model *model, const Options *options, size_t width, size_t requests,
                Error *error) {
    cleave_edge_options edge;
    if (!read_edge_options(&edge, options, error))
        return false;
    bool pipelines = edge.objective == CLEAVE_MOST_THROUGHPUT && option_text(options, FLAG_EDGE) &&
                     !cut_is_word(&edge, "device");
    while (lanes->count < (pipelines ? MOST_LANES : 1)) {
        Lane *lane = &lanes->lanes[lanes->count++];
        lane->session = lane == lanes->lanes
                            ? open_session(model, options, nullptr, requests, error)
                            : cleave_session_fork(lanes->lanes->session, error);
        if (!lane->session || !request_start(&lane->request, width, error))
            return false;
    }
    return true;
}

void lanes_advise(const Lanes *lanes) {
    if (cleave_session_report(lanes->lanes->session).lacks_deployment)
        print_note("the server would help, but so few requests do not repay uploading the model; "
                   "`cleave deploy` uploads it");
}

void lanes_close(Lanes *lanes) {
    for (size_t i = 0; i < lanes->count; i++) {
        request_free(&lanes->lanes[i].request);
        cleave_session_free(lanes->lanes[i].session);
    }
}

typedef struct {
    LaneTask *task;
    void *context;
    atomic_size_t next;
    size_t end;
    atomic_bool has_failed;
    Error *error;
} Queue;

typedef struct {
    Queue *queue;
    Lane *lane;
    pthread_t thread;
} Driver;

static void *drive(void *argument) {
    const Driver *driver = argument;
    Queue *queue = driver->queue;
    Error error;
    for (size_t index; !queue->has_failed && (index = queue->next++) < queue->end;)
        if (!queue->task(queue->context, driver->lane, index, &error) &&
            !atomic_exchange(&queue->has_failed, true))
            *queue->error = error;
    return nullptr;
}

bool lanes_run(Lanes *lanes, Range indices, LaneTask *task, void *context, Error *error) {
    Queue queue = {task,  context, indices.begin, CLAMP(FIRST_ALONE, indices.begin, indices.end),
                   false, error};
    Driver drivers[MOST_LANES] = {{&queue, lanes->lanes}};
    drive(drivers);
    queue.next = queue.end;
    queue.end = indices.end;
    size_t started = 1;
    for (; started < lanes->count; started++) {
        drivers[started] = (Driver){&queue, &lanes->lanes[started]};
        if (pthread_create(&drivers[started].thread, nullptr, drive, &drivers[started]) != 0)
            break;
    }
    drive(drivers);
    while (--started > 0)
        pthread_join(drivers[started].thread, nullptr);
    return !queue.has_failed;
}
