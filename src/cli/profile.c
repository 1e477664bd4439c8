/* cleave profile */
#include "cli/commands.h"
#include "predict/profiler.h"

enum { DEFAULT_SECONDS = 120 };

static bool measure(Samples *samples, const Profile *profile, double seconds, Error *error) {
    Monitor monitor = {};
    bool has_warned = false;
    if (samples->count > 0)
        print_note("keeping %zu samples from %.0f s of an earlier run%s", samples->count,
                   samples->elapsed,
                   samples->elapsed < seconds ? "" : "; a longer --time adds to them");

    for (int shown = -1; samples->elapsed < seconds;) {
        int tenths = (int)(10 * samples->elapsed / seconds);
        if (tenths > shown)
            print_note("measuring: %d%%, %zu samples, %.0f s left", 10 * tenths, samples->count,
                       seconds - samples->elapsed);
        shown = tenths;
        SystemState calm = monitor_read(&monitor);
        if (calm.load > 0.5 && !has_warned)
            print_note("warning: other work keeps %.1f cores busy, which blurs the measurements",
                       calm.load);
        has_warned |= calm.load > 0.5;
        if (!profiler_measure(samples, profile, calm, error))
            return false;
    }
    return true;
}

static void print_scores(const Profile *profile, bool is_relative) {
    printf("%-24s%8s", is_relative ? "MAPE, %" : "MAE, microseconds", "samples");
    for (Family family = 0; family < FAMILY_COUNT; family++)
        printf("%9s", family_name(family));
    puts("  kept");
    for (const Predictor *p = profile->predictors;
         p < profile->predictors + profile->predictor_count; p++) {
        printf("%-24s%8zu", p->type, p->sample_count);
        for (Family family = 0; family < FAMILY_COUNT; family++)
            printf("%9.1f", is_relative ? 100 * p->scores[family].mean_relative_error
                                        : 1e6 * p->scores[family].mean_error);
        printf("  %s\n", family_name(regressor_family(p->regressor)));
    }
    puts("");
}

static bool export_samples(const char *from, const char *to, Error *error) {
    Buffer table = {};
    bool ok = file_read(from, MEMORY_LIMIT / 2, &table, error) &&
              file_write(to, table.data, table.size, error);
    buffer_free(&table);
    return ok;
}

static bool run(Options *options, Error *error) {
    const char *output = option_text(options, FLAG_OUTPUT), *csv = option_text(options, FLAG_CSV);
    double seconds = DEFAULT_SECONDS;
    Path path, table;
    Profile profile = {};
    Samples samples = {};
    bool ok =
        option_amount(&seconds, options, FLAG_TIME, UNIT_SECONDS, error) &&
        (output ? path_format(&path, error, "%s", output) : profile_default_path(&path, error)) &&
        path_format(&table, error, "%s.samples.csv", path.text) &&
        check_output(options, FLAG_OUTPUT, error) && check_output(options, FLAG_CSV, error) &&
        check_not_overwritten(path.text, options, FLAG_CSV, error) &&
        profile_this_machine(&profile, error) &&
        samples_open(&samples, table.text, &profile, error) &&
        measure(&samples, &profile, seconds, error);
    if (ok)
        print_note("cross-validating %d families of predictors on %zu samples", FAMILY_COUNT,
                   samples.count);
    ok = ok && profiler_fit(&profile, &samples, error) &&
         (profile.predictor_count > 0 ||
          USAGE(error, "%zu samples are too few to fit a predictor: give a longer --time",
                samples.count)) &&
         profile_write(&profile, path.text, error) &&
         (!csv || export_samples(table.text, csv, error));
    if (ok) {
        print_scores(&profile, false);
        print_scores(&profile, true);
        printf("wrote %s; its samples are in %s\n", path.text, table.text);
    }
    samples_close(&samples);
    profile_free(&profile);
    return ok;
}

const Command command_profile = {
    "profile",
    "",
    "measure this machine, to predict layers' times",
    "Times random networks, idle and under load, for 2 minutes. Then fits ten families of "
    "predictors\n"
    "to each type of layer, and keeps the best. Without --output, later commands find the profile\n"
    "by themselves. A run that was interrupted goes on where it stopped.",
    0,
    0,
    TAKES(FLAG_OUTPUT) | TAKES(FLAG_TIME) | TAKES(FLAG_CSV),
    run};
