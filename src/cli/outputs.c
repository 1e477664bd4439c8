/* Checking where a command will write, before it spends time on the result. */
#include <sys/stat.h>

#include "base/file.h"
#include "cli/commands.h"

/* Neither need exist yet. */
static bool is_same_place(const char *a, const char *b) {
    Path folders[2];
    Error ignored;
    return text_equal(path_name(a), path_name(b)) &&
           path_format(&folders[0], &ignored, "%.*s.", (int)(path_name(a) - a), a) &&
           path_format(&folders[1], &ignored, "%.*s.", (int)(path_name(b) - b), b) &&
           path_is_same_file(folders[0].text, folders[1].text);
}

bool check_not_overwritten(const char *input, const Options *options, Flag flag, Error *error) {
    const char *output = option_text(options, flag);
    return !input || !output ||
           !(is_same_place(output, input) || path_is_same_file(output, input)) ||
           USAGE(error, "--%s would overwrite %s", flag_name(flag), input);
}

bool check_output(const Options *options, Flag flag, Error *error) {
    static const Flag FILES[] = {FLAG_CALIBRATION, FLAG_PROFILE, FLAG_EDGE_PROFILE, FLAG_LABELS};
    const char *output = option_text(options, flag);
    if (!output)
        return true;
    for (size_t i = 0; i < options->operands.count; i++)
        if (!check_not_overwritten(options->operands.items[i], options, flag, error))
            return false;
    for (size_t i = 0; i < COUNT_OF(FILES); i++)
        if (!check_not_overwritten(option_text(options, FILES[i]), options, flag, error))
            return false;
    struct stat status;
    if (stat(output, &status) == 0 && S_ISDIR(status.st_mode))
        return USAGE(error, "--%s must name a file, but %s is a folder", flag_name(flag), output);
    if (path_is_same_file(output, "/dev/stdout"))
        return USAGE(error, "--%s must name a file, but %s is the standard output", flag_name(flag),
                     output);
    AtomicFile file;
    bool ok = atomic_file_open(&file, output, error);
    atomic_file_close(&file);
    return ok;
}

bool check_weights_kept(const Model *model, const Options *options, Error *error) {
    const char *input = options->operands.items[0];
    for (size_t v = 0; v < model->graph.value_count; v++) {
        const char *location = model->graph.values[v].location;
        Path path;
        if (location && !(path_format(&path, error, "%.*s%s", (int)(path_name(input) - input),
                                      input, location) &&
                          check_not_overwritten(path.text, options, FLAG_OUTPUT, error) &&
                          check_not_overwritten(path.text, options, FLAG_HTML, error)))
            return false;
    }
    return true;
}
