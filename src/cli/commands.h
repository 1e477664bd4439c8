/* The commands, and what they share. */
#pragma once

#include "base/json.h"
#include "cleave/edge.h"
#include "cli/options.h"
#include "engine/model.h"

typedef struct {
    const char *name, *operands, *summary, *details;
    size_t fewest_operands, most_operands;
    uint64_t flags;
    bool (*run)(Options *options, Error *error);
    const Flag *listed_flags;
} Command;

extern const Command command_annotate;
extern const Command command_bench, command_calibrate, command_compare, command_deploy,
    command_inspect, command_plan, command_profile, command_prune, command_run, command_serve,
    command_split, command_token;

extern const Command command_cloud, command_quantize;

#define SESSION_FLAGS                                                                              \
    (TAKES(FLAG_EDGE) | TAKES(FLAG_CUT) | TAKES(FLAG_THREADS) | GOAL_FLAGS | RECIPE_FLAGS)

/* The model that the first operand names, with the flags' recipe and labels. With --edge, a name
 * that is no file's is that of a published model. */
Model *open_model(const Options *options, Error *error);

bool read_threads(int *threads, const Options *options, Error *error);

/* A UTF-8 file's text, without any byte order mark. */
char *read_text(const char *path, Pool *pool, Error *error);

/* Sets each input's type and shape in a new table of the graph's values. Sizes that the model
 * leaves open come from --shape, or are assumed, with a note. */
Tensor *sample_shapes(const Model *model, Options *options, Error *error);

/* The file that the flag names, if any, can be written, and is none that the command line reads. */
bool check_output(const Options *options, Flag flag, Error *error);
bool check_not_overwritten(const char *input, const Options *options, Flag flag, Error *error);

/* Neither --output nor --html is a file of the external data of the model, the first operand. */
bool check_weights_kept(const Model *model, const Options *options, Error *error);

/* A line on stderr. */
[[gnu::format(printf, 1, 2)]]
void print_note(const char *format, ...);

/* A line on stdout. It takes over the value, which may be null because making it failed. */
bool print_json(json_t *value, Error *error);

bool write_json(FILE *stream, json_t *value, Error *error);

/* The text without control characters, cut to fit. */
ShortText printable(const char *text);

const char *placement_name(cleave_placement placement);
