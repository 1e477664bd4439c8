#include "cli/options.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/file.h"
#include "base/sizes.h"
#include "base/text.h"

static const struct {
    const char *name, *value, *help;
} FLAGS[FLAG_COUNT] = {
    [FLAG_EDGE] = {"edge", "URL", "a server: http://HOST:PORT, a join string or @FILE; may repeat"},
    [FLAG_CUT] = {"cut", "TENSOR[,...]", "where the work changes sides; repeat for more parts"},
    [FLAG_OBJECTIVE] = {"objective", "NAME", "latency (the default), throughput or energy"},
    [FLAG_DEADLINE] = {"deadline", "200ms", "when a result is due"},
    [FLAG_MEMORY] = {"memory", "64MB",
                     "the most that this machine's layers, or pruning's examples, may take"},
    [FLAG_DATA_BUDGET] = {"data-budget", "50KB", "the most that a request may send and receive"},
    [FLAG_KEEP_INPUT_LOCAL] = {"keep-input-local", nullptr,
                               "cut only after the first layer with weights"},
    [FLAG_CALIBRATION] = {"calibration", "FILE",
                          "allow the lossy codecs that `calibrate` measured"},
    [FLAG_PROFILE] = {"profile", "FILE", "this machine's profile (default: the last one made)"},
    [FLAG_EDGE_PROFILE] = {"edge-profile", "FILE", "the server's profile"},
    [FLAG_PRIORITY] = {"priority", "N", "a device's weight in the allocation (default: 1)"},
    [FLAG_DROP_AFTER] = {"drop-after", "100ms",
                         "drop a frame that would queue longer on the server"},
    [FLAG_RADIO] = {"radio", "NAME", "for energy: wifi (the default), lte, 3g, or five numbers"},
    [FLAG_POWER] = {"power", "IDLE,BUSY", "for energy: the device's watts (default: 2.7,6.4)"},
    [FLAG_INTERVAL] = {"interval", "1s", "for energy: the time between requests"},
    [FLAG_UPLINK] = {"uplink", "10Mbit", "the link's rate to the server"},
    [FLAG_DOWNLINK] = {"downlink", "50Mbit", "its rate back (default: the same)"},
    [FLAG_RTT] = {"rtt", "20ms", "its round-trip time"},
    [FLAG_HTML] = {"html", "FILE", "also draw the result as a web page"},
    [FLAG_DATA] = {"data", "DIR", "images or .npy files like those that the model will see"},
    [FLAG_TOLERANCE] = {"tolerance", "1%", "the points of top-1 accuracy that may be lost"},
    [FLAG_TIME] = {"time", "2m", "how long to work"},
    [FLAG_CSV] = {"csv", "FILE", "also write the samples as a table"},
    [FLAG_OUTPUT] = {"output", "PATH", "where to write"},
    [FLAG_JSON] = {"json", nullptr, "print JSON"},
    [FLAG_RUNS] = {"runs", "N", "how many requests to time (default: two seconds' worth)"},
    [FLAG_SHAPE] = {"shape", "[NAME=]1x3x..", "an input's shape, where the model leaves it open"},
    [FLAG_LISTEN] = {"listen", "HOST:PORT", "where to serve (default: 127.0.0.1:7480)"},
    [FLAG_MODELS] = {"models", "DIR", "publish NAME.onnx and NAME/VERSION/model.onnx"},
    [FLAG_ALLOCATE] = {"allocate", "NAME",
                       "for mean (the default) or worst latency, energy, or none"},
    [FLAG_LINK] = {"link", "100Mbit", "the rate of a link that all devices share"},
    [FLAG_QUOTA] = {"quota", "10GB", "the most that uploads may take on disk"},
    [FLAG_TIME_LIMIT] = {"time-limit", "10s", "the longest that one request may compute"},
    [FLAG_DRAIN] = {"drain", "5s", "how long to serve on after SIGTERM (default: 0s)"},
    [FLAG_TLS] = {"tls", nullptr, "use TLS and credentials on loopback too"},
    [FLAG_STATE] = {"state", "DIR", "keys and credentials (default: ~/.local/state/cleave/server)"},
    [FLAG_CERTIFICATE] = {"certificate", "FILE", "the server's own certificate chain, as PEM"},
    [FLAG_KEY] = {"key", "FILE", "its private key"},
    [FLAG_NO_JOIN] = {"no-join", nullptr, "make and print no first credential"},
    [FLAG_ADDRESS] = {"address", "HOST:PORT", "the server, as devices reach it"},
    [FLAG_OWNER] = {"owner", "NAME", "whose device it is (default: default)"},
    [FLAG_OPERATOR] = {"operator", nullptr,
                       "let it read the metrics and see every owner's devices"},
    [FLAG_STORE] = {"store", "DIR", "where uploads are kept (default: ~/.cache/cleave/store)"},
    [FLAG_THREADS] = {"threads", "N", "how many threads compute (default: one for each core)"},
    [FLAG_PRECISION] = {"precision", "NAME",
                        "fp32 (the default), or bf16 for faster dense products"},
    [FLAG_LABELS] = {"labels", "FILE", "the names of the classes, one on each line"},
    [FLAG_RECIPE] = {"recipe", "NAME",
                     "prepare images as for imagenet, yolov5, yolov8, yolov10 or yolox"},
    [FLAG_RESIZE] = {"resize", "N", "scale an image's shorter side to N pixels"},
    [FLAG_CROP] = {"crop", "N", "keep the N x N pixels at its centre"},
    [FLAG_FILTER] = {"filter", "NAME", "resize with bilinear (the default), bicubic or opencv"},
    [FLAG_LETTERBOX] = {"letterbox", "PLACE",
                        "fit the whole image in, at the centre or the corner"},
    [FLAG_RESULTS] = {"results", "NAME",
                      "read outputs as yolov5, yolov8, yolov10, yolox, ssd or mask"},
    [FLAG_THRESHOLD] = {"threshold", "0.25", "the score that a box or a mask must pass"},
    [FLAG_DRAW] = {"draw", nullptr, "also write the results onto the image, as STEM.drawn.jpg"},
    [FLAG_FRAME_SIZE] = {"frame-size", "640x480", "the input - has raw RGB frames of this size"},
    [FLAG_MEAN] = {"mean", "R,G,B", "subtract this from each pixel"},
    [FLAG_STD] = {"std", "R,G,B", "then divide by this"},
    [FLAG_BGR] = {"bgr", nullptr, "then put blue first"},
    [FLAG_HELP] = {"help", nullptr, "show this"},
    [FLAG_SPARSITY] = {"sparsity", "0.8", "the share of weights to set to zero"},
    [FLAG_SPEEDUP] = {"speedup", "2", "how many times as fast the model must get"},
    [FLAG_MAX_LOSS] = {"max-loss", "1%", "the points of top-1 accuracy that may be lost"},
    [FLAG_BLOCK] = {"block", "N", "prune 1, 2 or 4 output channels together"},
    [FLAG_PATTERN] = {"pattern", "2:4", "keep N of every M input channels"},
    [FLAG_SCOPE] = {"scope", "NAME",
                    "divide --sparsity by search, by layer, or by one global threshold"},
    [FLAG_INCLUDE] = {"include", "NAME", "prune only such layers; may have * and may repeat"},
    [FLAG_EXCLUDE] = {"exclude", "NAME", "leave such layers out; may have * and may repeat"},
    [FLAG_ONE_SHOT] = {"one-shot", nullptr, "prune by magnitude, and use --data only to measure"},
    [FLAG_SCHEDULE] = {"schedule", "NAME",
                       "prune by magnitude while training: constant or polynomial"},
    [FLAG_INITIAL_SPARSITY] = {"initial-sparsity", "0", "where a polynomial schedule starts"},
    [FLAG_BEGIN_STEP] = {"begin-step", "N", "the step at which it starts (default: 0)"},
    [FLAG_END_STEP] = {"end-step", "N", "the step at which it ends (default: searched)"},
    [FLAG_FREQUENCY] = {"frequency", "N", "the steps between its changes (default: 50 changes)"},
    [FLAG_SCHEDULE_POWER] = {"power", "3", "its exponent"},
    [FLAG_OPTIMIZER] = {"optimizer", "NAME", "adamw (the default) or sgd"},
    [FLAG_RATE] = {"rate", "0.003", "the learning rate (default: searched)"},
    [FLAG_CHECKPOINT_EVERY] = {"checkpoint-every", "1m",
                               "how often training is saved, to resume from"},
    [FLAG_SPARSE_INITIALIZERS] = {"sparse-initializers", nullptr,
                                  "store the weights as ONNX's sparse tensors"},
    [FLAG_NARROW_WEIGHTS] = {"narrow-weights", nullptr,
                             "weights up to 64, not 127: faster on x86 without VNNI, but coarser"},
    [FLAG_TARGET] = {"target", "COLUMN[,...]", "what the actuators predict; may repeat"},
    [FLAG_INPUTS] = {"inputs", "A,B,...", "the sensors' columns (default: all that are fit)"},
    [FLAG_HIDDEN] = {"hidden", "8[,...]", "the neurons in each hidden layer (default: 8)"},
    [FLAG_FOG_NODES] = {"fog-nodes", "N", "the fog nodes in each hidden layer (default: 4)"},
    [FLAG_MISSING] = {"missing", "-200[,...]", "numbers that stand for no reading"},
    [FLAG_ACTIVATION] = {"activation", "NAME", "sigmoid (the default), tanh or relu"},
    [FLAG_PREDICT] = {"predict", "KIND", "classes or values (default: classes if they are few)"},
    [FLAG_BATCH] = {"batch", "N", "samples in each step of training"},
    [FLAG_BROKER] = {"broker", "HOST:PORT",
                     "read and act over MQTT, not standard input and output"},
    [FLAG_PORT] = {"port", "N", "the first of the ports to use (default: free ones)"},
    [FLAG_MODE] = {"mode", "NAME", "decentralised or centralised (default: the topology's)"},
    [FLAG_SEED] = {"seed", "N", "for the samples' order, and any first weights (default: 1)"},
    [FLAG_STEPS] = {"steps", "N", "train for this many steps"},
    [FLAG_DATABASE] = {"database", "FILE|URL",
                       "an SQLite file, or postgresql://... (default: in DIR/state)"},
    [FLAG_NAME] = {"name", "NAME", "the node"},
    [FLAG_HOSTS] = {"hosts", "HOW", "addresses as written (the default), by node names, or local"},
    [FLAG_TRAIN] = {"train", "DATA.csv", "first train on this file, or on the readings `recorded`"},
    [FLAG_SCORE] = {"score", "DATA.csv", "only score the network on this file"},
    [FLAG_IDLE] = {"idle", nullptr, "touch no device: only train or score"},
    [FLAG_VERSION] = {"version", "N", "which version (default: the one that the present replaced)"},
};

const char *flag_name(Flag flag) { return FLAGS[flag].name; }

/* Replaces @FILE with its first word, and wipes a token from what process lists show. */
static bool take_server(const char **server, Pool *pool, Error *error) {
    enum { MAX_FILE_BYTES = 4096 };
    char *given = (char *)*server, *at = strchr(given, '@');
    if (at != given) {
        *server = pool_text(pool, given, error);
        if (at)
            memset(given, '*', (size_t)(at - given));
        return *server != nullptr;
    }
    Buffer file = {};
    char *text = file_read(given + 1, MAX_FILE_BYTES, &file, error)
                     ? pool_copy(pool, file.data, file.size, error)
                     : nullptr;
    buffer_free(&file);
    if (text) {
        text += strspn(text, "\xEF\xBB\xBF \t\r\n");
        text[strcspn(text, " \t\r\n")] = 0;
    }
    return (*server = text) != nullptr;
}

static bool is_taken(FlagSet taken, int flag) {
    for (const Flag *listed = taken.listed; listed && *listed != FLAG_HELP; listed++)
        if ((int)*listed == flag)
            return true;
    return flag <= FLAG_HELP && taken.mask & TAKES(flag);
}

bool options_parse(Options *options, int count, char **arguments, FlagSet taken, Error *error) {
    enum { FIRST_CODE = 256 };
    struct option table[FLAG_COUNT + 1] = {}, *row = table;
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        if (!(options->flags[flag].items =
                  POOL_NEW(&options->pool, const char *, (size_t)count, error)))
            return false;
        if (is_taken(taken, flag))
            *row++ = (struct option){FLAGS[flag].name, FLAGS[flag].value != nullptr, nullptr,
                                     FIRST_CODE + flag};
    }
    for (int code; (code = getopt_long(count, arguments, ":h", table, nullptr)) != -1;) {
        if (code == ':')
            return USAGE(error, "%s needs a value", arguments[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < FIRST_CODE)
            return USAGE(error, "there is no option -%c", optopt);
        if (code == '?')
            return USAGE(error, "there is no option %.*s", (int)strcspn(arguments[optind - 1], "="),
                         arguments[optind - 1]);
        Words *given = &options->flags[code == 'h' ? FLAG_HELP : code - FIRST_CODE];
        given->items[given->count < (size_t)count ? given->count++ : 0] = optarg ? optarg : "";
    }
    options->operands = (Words){(const char **)arguments + optind, (size_t)(count - optind)};
    bool ok = true;
    for (size_t i = 0; ok && i < options->flags[FLAG_EDGE].count; i++)
        ok = take_server(&options->flags[FLAG_EDGE].items[i], &options->pool, error);
    return ok;
}

void options_print_help(FILE *stream, FlagSet taken) {
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        ShortText usage = {""};
        text_append(usage.text, sizeof usage.text, "--%s %s", FLAGS[flag].name,
                    FLAGS[flag].value ? FLAGS[flag].value : "");
        if (is_taken(taken, flag))
            fprintf(stream, "  %-24s%s\n", usage.text, FLAGS[flag].help);
    }
}

const char *option_text(const Options *options, Flag flag) {
    const Words *given = &options->flags[flag];
    return given->count ? given->items[given->count - 1] : nullptr;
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

bool option_choice(size_t *index, const Options *options, Flag flag, const char *const *names,
                   size_t count, Error *error) {
    const char *text = option_text(options, flag);
    ShortText all = {""};
    for (*index = 0; text && *index < count; ++*index) {
        if (text_equal(text, names[*index]))
            return true;
        text_append(all.text, sizeof all, "%s%s",
                    *index == 0          ? ""
                    : *index + 1 < count ? ", "
                                         : " or ",
                    names[*index]);
    }
    return !text || USAGE(error, "--%s is %s, not '%s'", FLAGS[flag].name, all.text, text);
}

/* A bare number has no entry: "200" could be seconds or milliseconds. */
static const struct {
    Unit unit;
    const char *suffix;
    double factor;
} SUFFIXES[] = {
    {UNIT_SECONDS, "us", 1e-6},
    {UNIT_SECONDS, "ms", 1e-3},
    {UNIT_SECONDS, "s", 1},
    {UNIT_SECONDS, "m", 60},
    {UNIT_SECONDS, "min", 60},
    {UNIT_SECONDS, "h", 3600},
    {UNIT_BYTES, "B", 1},
    {UNIT_BYTES, "KB", 1e3},
    {UNIT_BYTES, "MB", 1e6},
    {UNIT_BYTES, "GB", 1e9},
    {UNIT_BYTES, "KiB", 0x1p10},
    {UNIT_BYTES, "MiB", 0x1p20},
    {UNIT_BYTES, "GiB", 0x1p30},
    {UNIT_BYTES_PER_SECOND, "kbit", 1e3 / 8},
    {UNIT_BYTES_PER_SECOND, "Mbit", 1e6 / 8},
    {UNIT_BYTES_PER_SECOND, "Gbit", 1e9 / 8},
    {UNIT_BYTES_PER_SECOND, "kbit/s", 1e3 / 8},
    {UNIT_BYTES_PER_SECOND, "Mbit/s", 1e6 / 8},
    {UNIT_BYTES_PER_SECOND, "Gbit/s", 1e9 / 8},
    {UNIT_SHARE, "%", 0.01},
};

bool option_amount(double *amount, const Options *options, Flag flag, Unit unit, Error *error) {
    const char *text = option_text(options, flag);
    if (!text)
        return true;
    char *end;
    double number = strtod(text, &end);
    bool may_be_zero = flag == FLAG_RTT || flag == FLAG_DRAIN || unit == UNIT_SHARE;
    bool is_number = end > text && number < 1e12 && (number > 0 || (number == 0 && may_be_zero));
    for (size_t i = 0; is_number && i < COUNT_OF(SUFFIXES); i++)
        if (SUFFIXES[i].unit == unit &&
            strcasecmp(end + strspn(end, " "), SUFFIXES[i].suffix) == 0) {
            *amount = number * SUFFIXES[i].factor;
            return true;
        }
    return USAGE(error, "--%s must be an amount with its unit, like %s, not '%s'", FLAGS[flag].name,
                 FLAGS[flag].value, text);
}
