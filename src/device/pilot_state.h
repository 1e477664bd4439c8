/* The pilot's insides, for the files that decide, learn and show. */
#pragma once

#include "base/recent.h"
#include "device/pilot.h"

struct Pilot {
    Terms terms;
    Pool pool;
    bool is_pinned;
    IdList *frontiers; /* NULL if all is pinned to the server */
    size_t frontier_count;

    pthread_mutex_t lock; /* for all below, and for the server's part of the terms */
    size_t holders, running, probe_count;
    Recent tracks;
    uint64_t plan_count;
    Monitor monitor;
    Experience experience;
    bool has_met_server, is_taking_whole_frame, is_probing;
    bool is_in_outage, needs_greeting;
    double retry_time;
};

void pilot_forget_tracks(Pilot *pilot);

/* The plan that the pinned cuts give on a course whose conditions are set. */
bool pilot_pin(const Pilot *pilot, Course *course, Plan *plan, Error *error);
