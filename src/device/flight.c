#include "device/flight.h"

#include "base/clock.h"

static void *fly(void *argument) {
    Flight *flight = argument;
    pthread_mutex_lock(&flight->lock);
    while (!flight->stops) {
        if (!flight->job) {
            pthread_cond_wait(&flight->changed, &flight->lock);
            continue;
        }
        pthread_mutex_unlock(&flight->lock);
        bool ok = flight->job(flight->argument);
        pthread_mutex_lock(&flight->lock);
        flight->job = nullptr;
        flight->has_succeeded = ok;
        pthread_cond_broadcast(&flight->changed);
    }
    pthread_mutex_unlock(&flight->lock);
    return nullptr;
}

bool flight_launch(Flight *flight, FlightJob *job, void *argument, Error *error) {
    if (!flight->has_thread) {
        *flight = (Flight){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
        if (pthread_create(&flight->thread, nullptr, fly, flight) != 0)
            return FAIL(error, CLEAVE_ERROR_SYSTEM, "cannot start a thread");
        flight->has_thread = true;
    }
    pthread_mutex_lock(&flight->lock);
    flight->job = job;
    flight->argument = argument;
    flight->has_succeeded = false;
    pthread_mutex_unlock(&flight->lock);
    pthread_cond_broadcast(&flight->changed);
    return true;
}

bool flight_wait(Flight *flight, double seconds) {
    if (!flight->has_thread)
        return true;
    double end = clock_seconds() + seconds;
    pthread_mutex_lock(&flight->lock);
    while (flight->job && seconds > 0 && condition_wait_until(&flight->changed, &flight->lock, end))
        continue;
    bool has_landed = !flight->job;
    pthread_mutex_unlock(&flight->lock);
    return has_landed;
}

void flight_stop(Flight *flight) {
    if (!flight->has_thread)
        return;
    pthread_mutex_lock(&flight->lock);
    flight->stops = true;
    pthread_cond_broadcast(&flight->changed);
    pthread_mutex_unlock(&flight->lock);
    pthread_join(flight->thread, nullptr);
}
