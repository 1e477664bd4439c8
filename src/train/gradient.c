/* What the gradients share: threads, scratch, and sums that do not depend on timing. */
#include "train/gradient.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "ops/running.h"

enum { LINE_FLOATS = CACHE_LINE / sizeof(float) };
enum { SHARES_PER_THREAD = 4, SMALLEST_SHARE_CYCLES = 8000, POUR_CHUNK = 2048 };

void step_reserve(const Step *step, size_t shared_floats, size_t thread_floats) {
    Workspace *space = step->space;
    space->shared_floats = MAX(space->shared_floats, shared_floats);
    space->thread_floats =
        MAX(space->thread_floats, round_up(MIN(thread_floats, MEMORY_LIMIT), LINE_FLOATS));
}

typedef struct {
    const Step *step;
    StepTask *task;
    const void *job;
} Call;

/* Gradients often fade into subnormal numbers, on which x86 can be a hundred times slower. */
static void call_flushing(const Run *run, Range items, float *scratch) {
    const Call *call = run->job;
#ifdef __SSE__
    enum { FLUSH_RESULTS = 0x8000, FLUSH_OPERANDS = 0x40 };
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | FLUSH_RESULTS | FLUSH_OPERANDS);
#endif
    call->task(call->step, call->job, items, scratch);
#ifdef __SSE__
    _mm_setcsr(mode);
#endif
}

void step_in_parallel(const Step *step, StepTask *task, const void *job, size_t count,
                      size_t cycles_each) {
    const Workspace *space = step->space;
    Run run = {.thread_scratch = space->thread_scratch,
               .thread_stride = space->thread_floats,
               .workers = space->workers,
               .job = &(Call){step, task, job}};
    run_in_parallel(&run, call_flushing, count, cycles_each);
}

size_t step_share_count(const Step *step, size_t count, size_t cycles_each) {
    size_t worthwhile = MIN(multiply_sizes(count, cycles_each) / SMALLEST_SHARE_CYCLES, count);
    size_t threads = step->space->machine.threads;
    size_t shares = CLAMP(worthwhile, 1, threads * SHARES_PER_THREAD);
    return shares > threads ? shares - shares % threads : shares;
}

typedef struct {
    ChannelSums *pass;
    const ChannelJob *job;
    size_t rows, shares;
} ChannelShares;

static size_t sums_stride(size_t channels) { return round_up(2 * channels, LINE_FLOATS); }

static void sum_shares(const Step *step, const void *job, Range shares, float *scratch) {
    const ChannelShares *all = job;
    size_t stride = sums_stride(all->job->channels), bytes = stride * sizeof(float);
    for (size_t share = shares.begin; share < shares.end; share++) {
        all->pass(all->job, even_share(all->rows, all->shares, share), memset(scratch, 0, bytes));
        memcpy(step->space->shared_scratch + share * stride, scratch, bytes);
    }
}

void step_reserve_channel_sums(const Step *step, size_t channels) {
    size_t stride = sums_stride(channels);
    step_reserve(step, step->space->machine.threads * SHARES_PER_THREAD * stride, stride);
}

const float *step_sum_channels(const Step *step, ChannelSums *pass, const ChannelJob *job) {
    size_t rows = step->output->count / job->channels, stride = sums_stride(job->channels);
    ChannelShares all = {pass, job, rows, step_share_count(step, rows, job->channels / 4 + 1)};
    step_in_parallel(step, sum_shares, &all, all.shares, SMALLEST_SHARE_CYCLES);
    float *sums = step->space->shared_scratch;
    step_pour(step, (Sink){sums, true}, sums + stride, stride, all.shares - 1);
    return sums;
}

Sink sink_cleared(Sink sink, size_t count) {
    if (sink.data && !sink.adds)
        memset(sink.data, 0, count * sizeof(float));
    return (Sink){sink.data, true};
}

typedef struct {
    Sink sink;
    const float *from;
    size_t count, parts;
} Pouring;

static void pour_chunks(const Step *step, const void *job, Range chunks, float *) {
    const Pouring *pouring = job;
    for (size_t at = chunks.begin * POUR_CHUNK; at < chunks.end * POUR_CHUNK; at += POUR_CHUNK) {
        size_t count = MIN(pouring->count - at, (size_t)POUR_CHUNK);
        float *to = pouring->sink.data + at;
        for (size_t part = 0; part < pouring->parts; part++) {
            const float *from = pouring->from + part * pouring->count + at;
            if (part == 0 && !pouring->sink.adds)
                memcpy(to, from, count * sizeof(float));
            else
                step->kernels->arithmetic(ARITHMETIC_ADD, (Operand){to, 1}, (Operand){from, 1},
                                          NO_CLAMP, to, count);
        }
    }
}

void step_pour(const Step *step, Sink sink, const float *from, size_t count, size_t parts) {
    if (sink.data && sink.data != from)
        step_in_parallel(step, pour_chunks, &(Pouring){sink, from, count, parts},
                         divide_up(count, POUR_CHUNK), parts * POUR_CHUNK / 8);
}

Shape shape_as_stored(const Shape *shape, int rank, Layout layout) {
    Shape stored = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        int source = layout != LAYOUT_PIXELS || axis == 0 ? axis : axis == rank - 1 ? 1 : axis + 1;
        source -= rank - shape->rank;
        stored.dims[axis] = source < 0 ? 1 : shape->dims[source];
    }
    return stored;
}
