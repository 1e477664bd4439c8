/* cleave compare */
#include "base/statistics.h"
#include "cli/planning.h"
#include "cli/results.h"

enum {
    LOCAL,
    REMOTE,
    BEST_SPLIT,
    AUTOMATIC,
    RIVAL_COUNT,
    FEWEST_RUNS = 10,
    MOST_RUNS = 100000,
    WARM_UP_RUNS = 3
};

typedef struct {
    const char *name, *cut;
    cleave_session *session;
    Buffer latencies;
    size_t bytes_up, bytes_down, agreements, offloaded;
    double largest_difference;
    ShortText last_cut;
} Rival;

/* The planner's best of those that use both sides, even if it would rather use one. */
static bool find_best_split(const char **cut, const Model *model, const Requests *requests,
                            Options *options, Error *error) {
    Outlook outlook = {};
    bool ok = open_outlook(&outlook, model, requests, options, error);
    const Candidate *best = nullptr;
    for (const Candidate *c = outlook.candidates;
         ok && c < outlook.candidates + outlook.candidate_count; c++)
        if (c->value != NONE && c->estimate.is_feasible &&
            (!best || c->estimate.score < best->estimate.score))
            best = c;
    *cut = best ? model->graph.values[best->value].name : nullptr;
    outlook_free(&outlook);
    return ok;
}

/* Outputs agree if each has its greatest value in the same place. */
static void compare_outputs(Rival *rival, const cleave_session *local, const Model *model) {
    bool agrees = true;
    for (size_t k = 0; k < cleave_model_output_count(model); k++) {
        Tensor ours = output_tensor(rival->session, k), theirs = output_tensor(local, k);
        bool is_comparable = ours.type == theirs.type && shape_equal(&ours.shape, &theirs.shape);
        if (!is_comparable || ours.type != CLEAVE_FLOAT32) {
            agrees &= is_comparable && memcmp(ours.data, theirs.data, tensor_bytes(&ours)) == 0;
            continue;
        }
        const float *a = ours.data, *b = theirs.data;
        size_t top_a = 0, top_b = 0;
        double difference = 0, largest = 1e-30;
        for (size_t i = 0; i < shape_count(&ours.shape); i++) {
            top_a = a[i] > a[top_a] ? i : top_a;
            top_b = b[i] > b[top_b] ? i : top_b;
            bool is_same = a[i] == b[i] || (isnan(a[i]) && isnan(b[i]));
            double gap = is_same ? 0 : fabs((double)a[i] - b[i]);
            difference = fmax(difference, isnan(gap) ? INFINITY : gap);
            largest = fmax(largest, isfinite(b[i]) ? fabs((double)b[i]) : 0);
        }
        agrees &= top_a == top_b;
        rival->largest_difference = fmax(rival->largest_difference, difference / largest);
    }
    rival->agreements += agrees;
}

static bool run_round(Rival *rivals, Request *request, const Model *model, bool counts,
                      Error *error) {
    for (Rival *rival = rivals; rival < rivals + RIVAL_COUNT; rival++) {
        if (!rival->session)
            continue;
        if (!request_run(request, rival->session, model, error))
            return false;
        cleave_report report = cleave_session_report(rival->session);
        if (report.placement == CLEAVE_ON_DEVICE &&
            (rival == rivals + REMOTE || rival == rivals + BEST_SPLIT))
            return FAIL(error, CLEAVE_ERROR_NETWORK,
                        "the server did not answer, so there is nothing to compare");
        rival->last_cut = printable(
            report.placement == CLEAVE_SPLIT ? report.cut : placement_name(report.placement));
        if (!counts)
            continue;
        if (!buffer_append(&rival->latencies, &report.latency_ms, sizeof(double), error))
            return false;
        rival->bytes_up += report.bytes_up;
        rival->bytes_down += report.bytes_down;
        rival->offloaded += report.placement != CLEAVE_ON_DEVICE;
        compare_outputs(rival, rivals[LOCAL].session, model);
    }
    return true;
}

static bool print_results(Rival *rivals, size_t runs, bool as_json, Error *error) {
    if (!as_json)
        printf("%-11s %10s %10s %10s %10s %10s %11s  cut\n", "", "median ms", "up", "down",
               "offloaded", "agreement", "difference");
    for (Rival *rival = rivals; rival < rivals + RIVAL_COUNT; rival++) {
        if (!rival->session)
            continue;
        double middle = median((double *)rival->latencies.data, runs);
        double offloaded = (double)rival->offloaded / (double)runs,
               agreement = (double)rival->agreements / (double)runs;
        if (!as_json)
            printf("%-11s %10.2f %10s %10s %9.0f%% %9.1f%% %11.1e  %s\n", rival->name, middle,
                   bytes_text(rival->bytes_up / runs).text,
                   bytes_text(rival->bytes_down / runs).text, 100 * offloaded, 100 * agreement,
                   rival->largest_difference, rival->last_cut.text);
        else if (!print_json(
                     json_pack(
                         "{ss, so, sf, sI, sI, sf, sf, so}", "name", rival->name, "cut",
                         json_text(rival == rivals + AUTOMATIC ? rival->last_cut.text : rival->cut),
                         "median_ms", middle, "bytes_up", (json_int_t)(rival->bytes_up / runs),
                         "bytes_down", (json_int_t)(rival->bytes_down / runs), "offloaded",
                         offloaded, "agreement", agreement, "difference",
                         json_finite(rival->largest_difference)),
                     error))
            return false;
    }
    return true;
}

static bool compare(Rival *rivals, Model *model, Request *request, Options *options, Error *error) {
    Requests requests;
    long runs = 0;
    if (!option_number(&runs, options, FLAG_RUNS, MOST_RUNS, error) ||
        !requests_list(&requests, model, options, error) ||
        !find_best_split(&rivals[BEST_SPLIT].cut, model, &requests, options, error) ||
        !request_start(request, requests.width, error))
        return false;
    /* Sending everything is past these limits by its nature. */
    if (option_text(options, FLAG_KEEP_INPUT_LOCAL) || option_text(options, FLAG_DATA_BUDGET))
        rivals[REMOTE].cut = nullptr;
    for (Rival *rival = rivals; rival < rivals + RIVAL_COUNT; rival++)
        if (rival->cut && !(rival->session = open_session(model, options, rival->cut, 0, error)))
            return false;
    size_t count = runs ? (size_t)runs : MAX(requests.count, FEWEST_RUNS);
    for (size_t i = 0; i < WARM_UP_RUNS + count; i++) {
        const InputFile *files = requests.files + i % requests.count * requests.width;
        if (!request_load(request, files, error))
            return false;
        if (!run_round(rivals, request, model, i >= WARM_UP_RUNS, error))
            return FAIL_IN(error, "%s", files->path);
    }
    return print_results(rivals, count, option_text(options, FLAG_JSON), error);
}

static bool run(Options *options, Error *error) {
    if (!option_text(options, FLAG_EDGE))
        return USAGE(error, "compare needs a server: add --edge URL");
    Rival rivals[RIVAL_COUNT] = {
        {"local", "device"}, {"remote", "edge"}, {"best split"}, {"auto", "auto"}};
    Request request = {};
    Model *model = open_model(options, error);
    bool ok = model && compare(rivals, model, &request, options, error);
    for (Rival *rival = rivals; rival < rivals + RIVAL_COUNT; rival++) {
        cleave_session_free(rival->session);
        buffer_free(&rival->latencies);
    }
    request_free(&request);
    cleave_model_free(model);
    return ok;
}

const Command command_compare = {"compare",
                                 "MODEL INPUT... ",
                                 "measure local, remote and split side by side",
                                 "Runs each input in turn on the device, on the server, at the "
                                 "split that is predicted best, and\n"
                                 "with --cut auto. Prints each one's time and bytes, and how its "
                                 "outputs agree with the device's.",
                                 2,
                                 SIZE_MAX,
                                 (SESSION_FLAGS & ~TAKES(FLAG_CUT) & ~TAKES(FLAG_DROP_AFTER)) |
                                     TAKES(FLAG_RUNS) | TAKES(FLAG_JSON),
                                 run};
