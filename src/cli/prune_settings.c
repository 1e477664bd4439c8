/* From the flags of `cleave prune` to its settings. */
#include <unistd.h>

#include "base/cpu_budget.h"
#include "cli/pruning.h"

static const double DEFAULT_SECONDS = 600, DEFAULT_CHECKPOINT_SECONDS = 60, DEFAULT_POWER = 3;

/* Leaves the number alone if the flag is not given. "80%" is 0.8, and "2x" is 2. */
static bool read_real(double *number, const Options *options, Flag flag, double least, double most,
                      Error *error) {
    const char *text = option_text(options, flag);
    if (!text)
        return true;
    char *end;
    *number = strtod(text, &end);
    bool is_percent = most <= 1 && *end == '%', is_factor = most > 1 && *end == 'x';
    *number /= is_percent ? 100 : 1;
    return (end > text && !end[is_percent || is_factor] && *number >= least && *number <= most) ||
           USAGE(error, "--%s must be a number from %g to %g, not '%s'", flag_name(flag), least,
                 most, text);
}

static bool read_count(size_t *count, const Options *options, Flag flag, long most, Error *error) {
    const char *text = option_text(options, flag);
    long number = 0;
    bool may_be_zero = flag == FLAG_BEGIN_STEP || flag == FLAG_SEED;
    if (!(may_be_zero && text && text_equal(text, "0")) &&
        !option_number(&number, options, flag, most, error))
        return false;
    *count = (size_t)number;
    return true;
}

static bool read_pattern(Pattern *pattern, const Options *options, Error *error) {
    static const char *const BLOCKS[] = {"1", "2", "4"};
    const char *text = option_text(options, FLAG_PATTERN);
    size_t index;
    if (!option_choice(&index, options, FLAG_BLOCK, BLOCKS, COUNT_OF(BLOCKS), error))
        return false;
    pattern->block = option_text(options, FLAG_BLOCK) ? (size_t)1 << index : 0;
    if (!text)
        return true;
    char *end;
    pattern->kept = strtoul(text, &end, 10);
    pattern->of = *end == ':' ? strtoul(end + 1, &end, 10) : 0;
    if (*end || pattern->kept < 1 || pattern->kept >= pattern->of ||
        pattern->of > MAX_PATTERN_GROUP)
        return USAGE(error,
                     "--pattern must be N:M like 2:4, with N below M and M up to %d, not '%s'",
                     MAX_PATTERN_GROUP, text);
    pattern->block = 1;
    return !option_text(options, FLAG_BLOCK) || USAGE(error, "give --pattern or --block, not both");
}

static bool read_goal(PruneSettings *settings, const Options *options, Error *error) {
    static const Flag GOALS[] = {FLAG_SPARSITY, FLAG_SPEEDUP, FLAG_MAX_LOSS, FLAG_PATTERN};
    size_t given = 0;
    for (size_t i = 0; i < COUNT_OF(GOALS); i++)
        given += option_text(options, GOALS[i]) != nullptr;
    if (given != 1 || !option_text(options, FLAG_OUTPUT))
        return USAGE(error, "prune needs --output FILE and one of --sparsity 0.8, --speedup 2, "
                            "--max-loss 1%% and --pattern 2:4");
    settings->goal = option_text(options, FLAG_SPEEDUP)    ? PRUNE_TO_SPEEDUP
                     : option_text(options, FLAG_MAX_LOSS) ? PRUNE_TO_LOSS
                                                           : PRUNE_TO_SPARSITY;
    const Pattern *pattern = &settings->pattern;
    if (pattern->of)
        settings->amount = 1 - (double)pattern->kept / (double)pattern->of;
    return read_real(&settings->amount, options, FLAG_SPARSITY, 0, 0.999, error) &&
           read_real(&settings->amount, options, FLAG_SPEEDUP, 1, 100, error) &&
           option_amount(&settings->amount, options, FLAG_MAX_LOSS, UNIT_SHARE, error) &&
           (settings->goal != PRUNE_TO_LOSS || (settings->amount > 0 && settings->amount < 1) ||
            USAGE(error, "--max-loss must be above 0%% and below 100%%"));
}

static bool read_scope(PruneSettings *settings, const Options *options, Error *error) {
    static const char *const SCOPES[] = {"search", "layer", "global"};
    size_t scope;
    if (!option_choice(&scope, options, FLAG_SCOPE, SCOPES, COUNT_OF(SCOPES), error))
        return false;
    settings->scope = (PruneScope)scope;
    if (option_text(options, FLAG_SCOPE))
        return option_text(options, FLAG_SPARSITY) || USAGE(error, "--scope goes with --sparsity");
    if (settings->pattern.of)
        settings->scope = SCOPE_LAYER;
    else if (settings->goal == PRUNE_TO_SPARSITY &&
             (!option_text(options, FLAG_DATA) || settings->is_magnitude_only))
        settings->scope = SCOPE_GLOBAL;
    return true;
}

static bool read_ramp(Ramp *ramp, const PruneSettings *settings, const Options *options,
                      Error *error) {
    static const char *const KINDS[] = {"constant", "polynomial"};
    size_t kind;
    double initial = 0;
    ramp->power = DEFAULT_POWER;
    if (!option_choice(&kind, options, FLAG_SCHEDULE, KINDS, COUNT_OF(KINDS), error) ||
        !read_real(&initial, options, FLAG_INITIAL_SPARSITY, 0, 1, error) ||
        !read_count(&ramp->begin_step, options, FLAG_BEGIN_STEP, INT_MAX, error) ||
        !read_count(&ramp->end_step, options, FLAG_END_STEP, INT_MAX, error) ||
        !read_count(&ramp->frequency, options, FLAG_FREQUENCY, INT_MAX, error) ||
        !read_real(&ramp->power, options, FLAG_SCHEDULE_POWER, 0.1, 10, error))
        return false;
    ramp->kind = option_text(options, FLAG_SCHEDULE) ? (RampKind)(RAMP_CONSTANT + kind) : RAMP_NONE;
    if (initial > 0 && (settings->goal != PRUNE_TO_SPARSITY || initial > settings->amount))
        return USAGE(error, "--initial-sparsity needs a --sparsity that is no lower");
    ramp->initial = initial > 0 ? initial / settings->amount : 0;
    return ramp->end_step == 0 || ramp->end_step > ramp->begin_step ||
           USAGE(error, "--end-step must come after --begin-step");
}

static bool read_lesson(PruneSettings *settings, const Options *options, Error *error) {
    static const char *const OPTIMIZERS[] = {"adamw", "sgd"};
    Lesson *lesson = &settings->lesson;
    size_t optimizer, seed;
    if (!option_choice(&optimizer, options, FLAG_OPTIMIZER, OPTIMIZERS, COUNT_OF(OPTIMIZERS),
                       error) ||
        !read_real(&lesson->rate, options, FLAG_RATE, 1e-9, 10, error) ||
        !read_count(&lesson->steps, options, FLAG_STEPS, INT_MAX, error) ||
        !read_count(&settings->batch, options, FLAG_BATCH, 4096, error) ||
        !read_count(&seed, options, FLAG_SEED, INT_MAX, error) ||
        !read_ramp(&lesson->ramp, settings, options, error))
        return false;
    lesson->optimizer = optimizer ? OPTIMIZER_SGD : OPTIMIZER_ADAMW;
    lesson->random.state = option_text(options, FLAG_SEED) ? seed : 1;
    return lesson->steps == 0 ||
           MAX(lesson->ramp.begin_step, lesson->ramp.end_step) <= lesson->steps ||
           USAGE(error, "the schedule goes past --steps");
}

/* A flag that would do nothing is refused, so that nobody believes that it did something. */
static bool check_all_count(const PruneSettings *settings, const Options *options, Error *error) {
    static const Flag OF_RAMP[] = {FLAG_BEGIN_STEP, FLAG_INITIAL_SPARSITY, FLAG_END_STEP,
                                   FLAG_FREQUENCY, FLAG_SCHEDULE_POWER};
    static const Flag OF_TRAINING[] = {FLAG_SCHEDULE, FLAG_OPTIMIZER, FLAG_RATE, FLAG_BATCH,
                                       FLAG_STEPS};
    RampKind kind = settings->lesson.ramp.kind;
    for (size_t i = kind == RAMP_CONSTANT; kind != RAMP_POLYNOMIAL && i < COUNT_OF(OF_RAMP); i++)
        if (option_text(options, OF_RAMP[i]))
            return USAGE(error, "--%s needs --schedule polynomial%s", flag_name(OF_RAMP[i]),
                         OF_RAMP[i] == FLAG_BEGIN_STEP ? " or constant" : "");
    bool has_data = option_text(options, FLAG_DATA);
    for (size_t i = 0; (!has_data || settings->is_magnitude_only) && i < COUNT_OF(OF_TRAINING); i++)
        if (option_text(options, OF_TRAINING[i]))
            return USAGE(error, "--%s is for training, which needs --data and no --one-shot",
                         flag_name(OF_TRAINING[i]));
    return has_data || settings->goal != PRUNE_TO_LOSS ||
           USAGE(error, "--max-loss needs --data to measure the loss on");
}

static double third_of_memory(void) {
    double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return fmin(installed, process_quota().memory_bytes) / 3;
}

static NamePatterns names_of(Words words) { return (NamePatterns){words.items, words.count}; }

bool read_prune_settings(PruneSettings *settings, const Options *options, Error *error) {
    double memory = third_of_memory();
    *settings =
        (PruneSettings){.included = names_of(options->flags[FLAG_INCLUDE]),
                        .excluded = names_of(options->flags[FLAG_EXCLUDE]),
                        .is_magnitude_only = option_text(options, FLAG_ONE_SHOT),
                        .checkpoint_seconds = DEFAULT_CHECKPOINT_SECONDS,
                        .seconds = option_text(options, FLAG_STEPS) ? INFINITY : DEFAULT_SECONDS};
    bool ok = read_pattern(&settings->pattern, options, error) &&
              read_goal(settings, options, error) && read_scope(settings, options, error) &&
              read_lesson(settings, options, error) && check_all_count(settings, options, error) &&
              option_amount(&settings->seconds, options, FLAG_TIME, UNIT_SECONDS, error) &&
              option_amount(&settings->checkpoint_seconds, options, FLAG_CHECKPOINT_EVERY,
                            UNIT_SECONDS, error) &&
              option_amount(&memory, options, FLAG_MEMORY, UNIT_BYTES, error) &&
              read_threads(&settings->threads, options, error);
    settings->memory = (size_t)fmin(memory, (double)(SIZE_MAX / 2));
    return ok;
}
