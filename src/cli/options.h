/* The command line's flags. Each command takes some groups of them. */
#pragma once

#include <stdio.h>

#include "base/memory.h"

typedef enum {
    FLAG_EDGE,
    FLAG_CUT,
    FLAG_OBJECTIVE,
    FLAG_DEADLINE,
    FLAG_MEMORY,
    FLAG_DATA_BUDGET,
    FLAG_KEEP_INPUT_LOCAL,
    FLAG_CALIBRATION,
    FLAG_PROFILE,
    FLAG_EDGE_PROFILE,
    FLAG_PRIORITY,
    FLAG_DROP_AFTER,
    FLAG_RADIO,
    FLAG_POWER,
    FLAG_INTERVAL,
    FLAG_UPLINK,
    FLAG_DOWNLINK,
    FLAG_RTT,
    FLAG_HTML,
    FLAG_DATA,
    FLAG_TOLERANCE,
    FLAG_TIME,
    FLAG_CSV,
    FLAG_OUTPUT,
    FLAG_JSON,
    FLAG_RUNS,
    FLAG_SHAPE,
    FLAG_LISTEN,
    FLAG_MODELS,
    FLAG_ALLOCATE,
    FLAG_LINK,
    FLAG_STORE,
    FLAG_QUOTA,
    FLAG_TIME_LIMIT,
    FLAG_DRAIN,
    FLAG_TLS,
    FLAG_STATE,
    FLAG_CERTIFICATE,
    FLAG_KEY,
    FLAG_NO_JOIN,
    FLAG_ADDRESS,
    FLAG_OWNER,
    FLAG_OPERATOR,
    FLAG_THREADS,
    FLAG_PRECISION,
    FLAG_LABELS,
    FLAG_DRAW,
    FLAG_FRAME_SIZE,
    FLAG_RECIPE,
    FLAG_RESIZE,
    FLAG_CROP,
    FLAG_FILTER,
    FLAG_LETTERBOX,
    FLAG_RESULTS,
    FLAG_THRESHOLD,
    FLAG_MEAN,
    FLAG_STD,
    FLAG_BGR,
    FLAG_HELP,
    /* Too many for a mask: a command lists those that it takes. */
    FLAG_SPARSITY,
    FLAG_SPEEDUP,
    FLAG_MAX_LOSS,
    FLAG_BLOCK,
    FLAG_PATTERN,
    FLAG_SCOPE,
    FLAG_INCLUDE,
    FLAG_EXCLUDE,
    FLAG_ONE_SHOT,
    FLAG_SCHEDULE,
    FLAG_INITIAL_SPARSITY,
    FLAG_BEGIN_STEP,
    FLAG_END_STEP,
    FLAG_FREQUENCY,
    FLAG_SCHEDULE_POWER,
    FLAG_OPTIMIZER,
    FLAG_RATE,
    FLAG_CHECKPOINT_EVERY,
    FLAG_SPARSE_INITIALIZERS,
    FLAG_NARROW_WEIGHTS,
    FLAG_TARGET,
    FLAG_INPUTS,
    FLAG_HIDDEN,
    FLAG_FOG_NODES,
    FLAG_MISSING,
    FLAG_ACTIVATION,
    FLAG_PREDICT,
    FLAG_BATCH,
    FLAG_BROKER,
    FLAG_PORT,
    FLAG_MODE,
    FLAG_SEED,
    FLAG_STEPS,
    FLAG_DATABASE,
    FLAG_NAME,
    FLAG_HOSTS,
    FLAG_TRAIN,
    FLAG_SCORE,
    FLAG_IDLE,
    FLAG_VERSION,
    FLAG_COUNT
} Flag;

/* A set of flags has this bit for each. */
#define TAKES(flag) ((uint64_t)1 << (flag))
#define RECIPE_FLAGS (TAKES(FLAG_BGR + 1) - TAKES(FLAG_RECIPE))
#define SERVER_FLAGS (TAKES(FLAG_NO_JOIN + 1) - TAKES(FLAG_LISTEN))
#define GOAL_FLAGS (TAKES(FLAG_INTERVAL + 1) - TAKES(FLAG_OBJECTIVE))

typedef struct {
    const char **items;
    size_t count;
} Words;

typedef struct {
    Pool pool;
    Words flags[FLAG_COUNT]; /* each time that it was given */
    Words operands;
} Options;

typedef struct {
    uint64_t mask;
    const Flag *listed; /* Null, or ended by FLAG_HELP */
} FlagSet;

bool options_parse(Options *options, int count, char **arguments, FlagSet taken, Error *error);
void options_print_help(FILE *stream, FlagSet taken);

/* The last value given, "" for a switch, or null. */
const char *option_text(const Options *options, Flag flag);

/* Leaves the number alone if the flag is not given. */
bool option_number(long *number, const Options *options, Flag flag, long most, Error *error);

/* The index of one of the names; 0 if the flag is not given. */
bool option_choice(size_t *index, const Options *options, Flag flag, const char *const *names,
                   size_t count, Error *error);

typedef enum { UNIT_SECONDS, UNIT_BYTES, UNIT_BYTES_PER_SECOND, UNIT_SHARE } Unit;

/* Reads "200ms", "64MB", "10Mbit" or "1%". Leaves the amount alone if the flag is not given. */
bool option_amount(double *amount, const Options *options, Flag flag, Unit unit, Error *error);

const char *flag_name(Flag flag);

#define USAGE(error, ...) FAIL(error, CLEAVE_ERROR_USAGE, __VA_ARGS__)
