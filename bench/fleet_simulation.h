/* A discrete-event simulation of devices on one link and one server. It runs the real fair queue,
 * and takes nothing from the allocator's model. Every time and size varies by 10% either way. */
#pragma once

#include <math.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/sizes.h"
#include "plan/allocate.h"
#include "plan/fair_queue.h"

/* FIXED and SELFISH have equal weights and no pacing. */
typedef enum { FIXED, SELFISH, GRANTED } Policy;
typedef enum { STARTING, SENDING, ARRIVING, SERVED, FINISHING } Stage;

typedef struct {
    Ticket ticket; /* first, so that a ticket leads to its device */
    QueueFlow flow;
    const Member *member;
    Grant grant;
    Stage stage;
    double started, sent, arrived, bytes;
    double tokens, tokens_at;
    double seen_wait, seen_slowdown;
    double latest, sum, samples;
} Device;

typedef struct {
    double at;
    Device *device;
} Event;

typedef struct {
    Event *events;
    size_t count;
} Heap;

typedef struct {
    Policy policy;
    double link_rate, warm_up, now;
    double carried; /* the bytes that a transfer would have moved, had it run from the start */
    Heap timers, transfers; /* ordered by `now` and by `carried` */
    FairQueue queue;
    bool is_serving;
    double served_at, last_wait;
    Random random;
} World;

static void push(Heap *heap, double at, Device *device) {
    size_t i = heap->count++;
    for (; i > 0 && heap->events[(i - 1) / 2].at > at; i = (i - 1) / 2)
        heap->events[i] = heap->events[(i - 1) / 2];
    heap->events[i] = (Event){at, device};
}

static Device *pop(Heap *heap) {
    Event *events = heap->events, first = events[0], last = events[--heap->count];
    size_t i = 0;
    for (size_t child = 1; child < heap->count; i = child, child = 2 * i + 1) {
        child += child + 1 < heap->count && events[child + 1].at < events[child].at;
        if (events[child].at >= last.at)
            break;
        events[i] = events[child];
    }
    events[i] = last;
    return first.device;
}

static void schedule(World *world, Device *device, Stage stage, double at) {
    device->stage = stage;
    push(&world->timers, MAX(at, world->now), device);
}

static double varied(World *world, double value) {
    return value * (0.9 + 0.2 * random_fraction(&world->random));
}

static const Offer *offer_of(const Device *device) {
    return &device->member->offers[device->grant.offer];
}

static void observe(double *mean, double value) { *mean += 0.3 * (value - *mean); }

/* Devices reconsider at one request in five, so that they do not stampede. One that runs locally
 * sees the queue and the link for free. */
static void choose_alone(World *world, Device *device) {
    if (offer_of(device)->bytes == 0) {
        observe(&device->seen_wait, world->is_serving ? world->last_wait : 0);
        observe(&device->seen_slowdown, (double)world->transfers.count + 1);
    }
    if (random_fraction(&world->random) >= 0.2)
        return;
    double least = INFINITY;
    for (size_t o = 0; o < device->member->offer_count; o++) {
        const Offer *offer = &device->member->offers[o];
        double shared = offer->bytes / world->link_rate * device->seen_slowdown;
        double seconds = offer->own_seconds + MAX(offer->transfer_seconds, shared) +
                         offer->edge_seconds + (offer->bytes > 0 ? device->seen_wait : 0);
        device->grant.offer = seconds < least ? o : device->grant.offer;
        least = MIN(least, seconds);
    }
}

static void start_request(World *world, Device *device) {
    if (world->policy == SELFISH)
        choose_alone(world, device);
    const Offer *offer = offer_of(device);
    double ready = world->now + varied(world, offer->own_seconds);
    device->started = world->now;
    device->bytes = varied(world, offer->bytes);
    if (world->policy == GRANTED && offer->bytes > 0) {
        double rate = device->grant.link_share * world->link_rate;
        double tokens = MIN(device->tokens + (ready - device->tokens_at) * rate, 2 * offer->bytes);
        device->tokens_at = ready += MAX(device->bytes - tokens, 0) / rate;
        device->tokens = MAX(tokens - device->bytes, 0);
    }
    schedule(world, device, offer->bytes > 0 ? SENDING : FINISHING, ready);
}

static void finish_request(World *world, Device *device) {
    device->latest = world->now - device->started;
    if (world->now > world->warm_up) {
        device->sum += device->latest;
        device->samples++;
    }
    schedule(world, device, STARTING, device->started + device->member->interval_seconds);
}

static void serve_next(World *world) {
    Device *device = (Device *)fair_queue_take(&world->queue);
    if (!(world->is_serving = device != nullptr))
        return;
    world->served_at = world->now;
    observe(&device->seen_wait, world->last_wait = world->now - device->arrived);
    schedule(world, device, SERVED, world->now + varied(world, device->ticket.seconds));
}

static void handle(World *world, Device *device) {
    switch (device->stage) {
    case STARTING: start_request(world, device); break;
    case SENDING:
        device->sent = world->now;
        push(&world->transfers, world->carried + device->bytes, device);
        break;
    case ARRIVING:
        device->arrived = world->now;
        device->ticket = (Ticket){&device->flow, offer_of(device)->edge_seconds};
        fair_queue_add(&world->queue, &device->ticket);
        if (!world->is_serving)
            serve_next(world);
        break;
    case SERVED:
        fair_queue_settle(&world->queue, &device->ticket, world->now - world->served_at);
        finish_request(world, device);
        serve_next(world);
        break;
    case FINISHING: finish_request(world, device); break;
    }
}

/* Transfers share the link evenly, and none beats its device's own connection. */
static void advance(World *world) {
    double timer = world->timers.count > 0 ? world->timers.events[0].at : INFINITY;
    if (world->transfers.count > 0) {
        double rate = world->link_rate / (double)world->transfers.count;
        double done = world->now + (world->transfers.events[0].at - world->carried) / rate;
        world->carried += (MIN(done, timer) - world->now) * rate;
        if (done <= timer) {
            Device *device = pop(&world->transfers);
            const Offer *offer = offer_of(device);
            world->now = done;
            observe(&device->seen_slowdown,
                    (done - device->sent) * world->link_rate / device->bytes);
            schedule(world, device, ARRIVING,
                     device->sent + offer->transfer_seconds * device->bytes / offer->bytes);
            return;
        }
    }
    world->now = timer;
    handle(world, pop(&world->timers));
}

/* Gives each device's mean latency, leaving out the first third of the time. The link's rate must
 * be finite. */
static bool simulate(double *seconds, const Fleet *fleet, const Grant *grants, Policy policy,
                     double duration, Error *error) {
    size_t count = fleet->member_count;
    Pool pool = {};
    World world = {policy, fleet->link_rate, duration / 3};
    Device *devices = POOL_NEW(&pool, Device, count, error);
    bool ok = devices && (world.timers.events = POOL_NEW(&pool, Event, count, error)) &&
              (world.transfers.events = POOL_NEW(&pool, Event, count, error));
    for (size_t m = 0; ok && m < count; m++) {
        Device *device = &devices[m];
        *device = (Device){.member = &fleet->members[m], .grant = grants[m], .seen_slowdown = 1};
        device->flow.weight = policy == GRANTED ? grants[m].compute_share : 1;
        device->latest = offer_of(device)->own_seconds;
        double phase = random_fraction(&world.random) * MAX(device->member->interval_seconds, 1);
        if (policy == SELFISH || offer_of(device)->bytes > 0)
            schedule(&world, device, STARTING, phase);
    }
    while (ok && world.now < duration && world.timers.count + world.transfers.count > 0)
        advance(&world);
    for (size_t m = 0; ok && m < count; m++)
        seconds[m] =
            devices[m].samples > 0 ? devices[m].sum / devices[m].samples : devices[m].latest;
    pool_free(&pool);
    return ok;
}
