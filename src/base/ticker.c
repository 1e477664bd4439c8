#include "base/ticker.h"

#include "base/clock.h"

static void *keep_ticking(void *argument) {
    Ticker *ticker = argument;
    for (bool goes_on = true; goes_on;) {
        double pause = ticker->tick(ticker->context), next = clock_seconds() + pause;
        pthread_mutex_lock(&ticker->lock);
        while (ticker->is_running && condition_wait_until(&ticker->changed, &ticker->lock, next))
            continue;
        goes_on = ticker->is_running;
        pthread_mutex_unlock(&ticker->lock);
    }
    return nullptr;
}

bool ticker_start(Ticker *ticker, Tick *tick, void *context, Error *error) {
    *ticker = (Ticker){tick, context, .lock = PTHREAD_MUTEX_INITIALIZER,
                       .changed = PTHREAD_COND_INITIALIZER, .is_running = true};
    if (pthread_create(&ticker->thread, nullptr, keep_ticking, ticker) == 0)
        return true;
    ticker->is_running = false;
    return FAIL(error, CLEAVE_ERROR_SYSTEM, "cannot start a thread");
}

void ticker_stop(Ticker *ticker) {
    if (!ticker->is_running)
        return;
    pthread_mutex_lock(&ticker->lock);
    ticker->is_running = false;
    pthread_cond_signal(&ticker->changed);
    pthread_mutex_unlock(&ticker->lock);
    pthread_join(ticker->thread, nullptr);
}
