#include "cli/options.h"

#include <getopt.h>
#include <stdlib.h>

#include "base/text.h"

static const struct {
    const char *name, *value, *help;
} FLAGS[FLAG_COUNT] = {
    [FLAG_EDGE] = {"edge", "URL", "share the work with the server at http://HOST:PORT"},
    [FLAG_CUT] = {"cut", "TENSOR[,...]", "where the work changes sides; repeat for more parts"},
    [FLAG_OUTPUT] = {"output", "DIR", "the folder to write into"},
    [FLAG_JSON] = {"json", NULL, "print JSON"},
    [FLAG_RUNS] = {"runs", "N", "how many requests to time (default: two seconds' worth)"},
    [FLAG_SHAPE] = {"shape", "[NAME=]1x3x..", "an input's shape, where the model leaves it open"},
    [FLAG_LISTEN] = {"listen", "HOST:PORT", "a loopback address (default: 127.0.0.1:7480)"},
    [FLAG_STORE] = {"store", "DIR", "where uploads are kept (default: ~/.cache/cleave/store)"},
    [FLAG_THREADS] = {"threads", "N", "how many threads compute (default: one for each core)"},
    [FLAG_LABELS] = {"labels", "FILE", "the names of the classes, one on each line"},
    [FLAG_RECIPE] = {"recipe", "imagenet", "prepare images as for torchvision's classifiers"},
    [FLAG_RESIZE] = {"resize", "N", "scale an image's shorter side to N pixels"},
    [FLAG_CROP] = {"crop", "N", "keep the N x N pixels at its centre"},
    [FLAG_FILTER] = {"filter", "NAME", "resize with bilinear (the default) or bicubic"},
    [FLAG_MEAN] = {"mean", "R,G,B", "subtract this from each pixel"},
    [FLAG_STD] = {"std", "R,G,B", "then divide by this"},
    [FLAG_BGR] = {"bgr", NULL, "then put blue first"},
    [FLAG_HELP] = {"help", NULL, "show this"},
};

const char *flag_name(Flag flag) { return FLAGS[flag].name; }

bool options_parse(Options *options, int count, char **arguments, uint64_t taken, Error *error) {
    enum { FIRST_CODE = 256 };
    struct option table[FLAG_COUNT + 1] = {0}, *row = table;
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        if (!(options->flags[flag].items =
                  POOL_NEW(&options->pool, const char *, (size_t)count, error)))
            return false;
        if (taken & TAKES(flag))
            *row++ = (struct option){FLAGS[flag].name, FLAGS[flag].value != NULL, NULL,
                                     FIRST_CODE + flag};
    }
    for (int code; (code = getopt_long(count, arguments, ":h", table, NULL)) != -1;) {
        if (code == ':')
            return USAGE(error, "%s needs a value", arguments[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < FIRST_CODE)
            return USAGE(error, "there is no option -%c", optopt);
        if (code == '?')
            return USAGE(error, "there is no option %s", arguments[optind - 1]);
        Words *given = &options->flags[code == 'h' ? FLAG_HELP : code - FIRST_CODE];
        given->items[given->count < (size_t)count ? given->count++ : 0] = optarg ? optarg : "";
    }
    options->operands = (Words){(const char **)arguments + optind, (size_t)(count - optind)};
    return true;
}

void options_print_help(FILE *stream, uint64_t taken) {
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        ShortText usage = {""};
        text_append(usage.text, sizeof usage.text, "--%s %s", FLAGS[flag].name,
                    FLAGS[flag].value ? FLAGS[flag].value : "");
        if (taken & TAKES(flag))
            fprintf(stream, "  %-24s%s\n", usage.text, FLAGS[flag].help);
    }
}

const char *option_text(const Options *options, Flag flag) {
    const Words *given = &options->flags[flag];
    return given->count ? given->items[given->count - 1] : NULL;
}

bool option_number(long *number, const Options *options, Flag flag, long most, Error *error) {
    const char *text = option_text(options, flag);
    if (!text)
        return true;
    char *end;
    *number = strtol(text, &end, 10);
    return (!*end && *number >= 1 && *number <= most) ||
           USAGE(error, "--%s must be a whole number from 1 to %ld, not '%s'", FLAGS[flag].name,
                 most, text);
}
