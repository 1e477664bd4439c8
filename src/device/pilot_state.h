/* The pilot's insides, for the files that decide, learn, transfer, enrol and show. */
#pragma once

#include "base/recent.h"
#include "device/flight.h"
#include "device/needs.h"
#include "device/pilot.h"

enum { SIGNATURE_LENGTH = 11, SPARE_PLANS = 4 };

/* Another plan takes this much gain. */
#define LEAST_GAIN 0.05

/* A course, and the plan that is followed on it. */
typedef struct {
    Course course;
    Plan current, rival, local, scratch;
    Plan wish;                /* the best, if each side had every weight */
    Plan spares[SPARE_PLANS]; /* for the server to choose from */
    double spares_time;
    double signature[SIGNATURE_LENGTH]; /* of what it was planned for */
    bool has_plan, could_gain, has_local_weights, must_deploy;
    double wish_bytes[2]; /* that each side lacks for it */
    uint64_t plan_number, epoch;
} Track;

/* Moves weights in the background. */
typedef struct {
    Flight flight;
    HttpClient *http;
    pthread_cond_t changed;
    Needs load;
    bool is_working, stops, has_gap, has_problem;
    size_t link_users;
    double credit;   /* bytes that the data budget has left over */
    double requests; /* since the last upload ended */
    double retry_time, pause_seconds;
    Error problem;
} Courier;

/* This device in the server's allocation. */
typedef struct {
    Application application;
    Ruling ruling;
    Menu sent;
    bool is_active;
    double menu_time, contact_time;
    double started, ended, period, gap; /* of requests, the last two on average */
    double paced_until;
} Enrolment;

struct Pilot {
    Terms terms;
    Pool pool;
    Endpoint endpoint;
    Stock stock;
    bool is_pinned;
    IdList *frontiers; /* Null if all is pinned to the server */
    size_t frontier_count;

    pthread_mutex_t lock; /* for all below, and for the server's part of the terms */
    size_t holders, running, probe_count;
    Recent tracks;              /* the first is that of the last decision */
    uint64_t plan_count, epoch; /* the second changes with the stock and the ruling */
    Needs needs;                /* scratch */
    Monitor monitor;
    Experience experience;
    Courier courier;
    Enrolment enrolment;
    bool has_met_server, is_taking_whole_frame, is_probing;
    bool is_in_outage, needs_greeting, needs_survey, needs_measuring, times_downlink;
    double retry_time, measured_time, glance_time, glance_pause;
};

/* The piece of each of the graph's nodes that the pinned cuts give. */
size_t *pilot_pinned_pieces(const Pilot *pilot, const Part *whole, Pool *pool, Error *error);

/* The plan that they give on a course whose conditions are set. */
bool pilot_pin(const Pilot *pilot, Course *course, Plan *plan, Error *error);

/* The rest are called with the lock held. */
void pilot_forget_tracks(Pilot *pilot);

/* The best plan under `assumed` among those whose weights are in place, if there is any. It is then
 * completed under `real`, which the course keeps. */
bool track_choose(Pilot *pilot, Track *track, Plan *plan, const Conditions *assumed,
                  const Conditions *real, Error *error);
bool track_replan(Pilot *pilot, Track *track, const Conditions *conditions, Error *error);

/* Follows the server's ruling, if there is one, and writes the menu. */
bool enrolment_replan(Pilot *pilot, Track *track, const Conditions *conditions, Error *error);
void enrolment_begin(Pilot *pilot, bool is_active, double now);
void enrolment_note_ruling(Pilot *pilot, const Ruling *ruling);
bool enrolment_wants_contact(const Pilot *pilot, double now);

/* Starts a transfer if one is worth it. */
void courier_consider(Pilot *pilot, Track *track, const Conditions *conditions, Standing standing);

/* Without the lock. */
void courier_stop(Pilot *pilot);
