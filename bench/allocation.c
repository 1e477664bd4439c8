/* Measures the allocator: its gap to brute force, its speed, and its worth in a simulation.
 * An argument of "gap", "time" or "simulation" runs only that part. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../tests/plan/random_fleet.h"
#include "base/clock.h"
#include "base/statistics.h"
#include "fleet_simulation.h"

enum { MOST_DEVICES = 10000, OBJECTIVES = 3 };
static const char *const OBJECTIVE_NAMES[] = {"mean", "worst", "energy"};
static Member members[MOST_DEVICES];
static Grant grants[MOST_DEVICES];
static double seconds[MOST_DEVICES];
static Error error;

static void check(bool ok) {
    if (!ok) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static void print_gaps(const char *name, size_t fleets, Range sizes, size_t fewest, size_t most) {
    for (int objective = 0; objective < OBJECTIVES; objective++) {
        Random random = {(uint64_t)objective};
        double worst = 0, sum = 0;
        size_t far = 0, missing = 0;
        for (size_t i = 0; i < fleets; i++) {
            size_t count = sizes.begin + random_below(&random, range_size(sizes));
            Fleet fleet = random_fleet(&random, members, count, fewest, most, i % 4);
            fleet.objective = (FleetObjective)objective;
            double gap = gap_to_brute_force(&fleet);
            missing += !isfinite(gap);
            gap = isfinite(gap) ? gap : 0;
            far += gap > 0.02;
            worst = MAX(worst, gap);
            sum += gap;
        }
        printf("%-40s %-7s %6zu %7.3f%% %6.2f%% %8zu %12zu\n", name, OBJECTIVE_NAMES[objective],
               fleets, 100 * sum / (double)fleets, 100 * worst, far, missing);
    }
}

static void print_all_gaps(void) {
    printf("Gap to brute force, under the allocator's own model\n%-40s %-7s %6s %8s %7s %8s %12s\n",
           "fleet", "goal", "fleets", "mean", "worst", "over 2%", "more missed");
    print_gaps("2-5 devices, 1-5 offers (enumerated)", 2000, (Range){2, 6}, 1, 5);
    print_gaps("6-7 devices, 4 offers (searched)", 200, (Range){6, 8}, 4, 4);
    print_gaps("8-10 devices, 3 offers (searched)", 100, (Range){8, 11}, 3, 3);
    print_gaps("16 devices, 2 offers (searched)", 40, (Range){16, 17}, 2, 2);
}

static void print_times(void) {
    enum { RUNS = 24 };
    printf("\nMedian (and slowest) CPU milliseconds for %d fleets, with 8 offers a device\n%7s",
           RUNS, "devices");
    for (int objective = 0; objective < OBJECTIVES; objective++)
        printf(" %17s", OBJECTIVE_NAMES[objective]);
    static const size_t COUNTS[] = {16, 100, 1000, MOST_DEVICES};
    for (size_t c = 0; c < COUNT_OF(COUNTS); c++) {
        printf("\n%7zu", COUNTS[c]);
        for (int objective = 0; objective < OBJECTIVES; objective++) {
            Random random = {};
            double times[RUNS];
            for (unsigned run = 0; run < RUNS; run++) {
                Fleet fleet = random_fleet(&random, members, COUNTS[c], 8, 8, run % 4);
                fleet.objective = (FleetObjective)objective;
                double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
                check(allocate_afresh(grants, &fleet, &error));
                times[run] = 1e3 * (seconds_on(CLOCK_THREAD_CPUTIME_ID) - start);
            }
            double middle = median(times, RUNS);
            printf(" %8.1f (%6.1f)", middle, times[RUNS - 1]);
        }
    }
    printf("\n");
}

/* ResNet-50, ResNet-18 or MobileNetV2, on a device 10 to 50 times slower than the server. It may
 * run it all, send the photo, or cut a third or two thirds of the way through. */
static Member camera(Random *random, size_t index, double interval, double link_rate) {
    static const double EDGE_SECONDS[] = {0.040, 0.018, 0.004};
    double edge = EDGE_SECONDS[index % 3], local = edge * random_spread(random, 10, 50);
    double round_trip = random_spread(random, 0.003, 0.02);
    double rate = fmin(random_spread(random, 20e6, 100e6) / 8, link_rate);
    double bytes[] = {random_spread(random, 60e3, 110e3), random_spread(random, 40e3, 80e3),
                      random_spread(random, 20e3, 40e3)};
    Member member = {{{local}}, 4, interval * random_spread(random, 0.8, 1.25), 1};
    for (int cut = 0; cut < 3; cut++)
        member.offers[cut + 1] = (Offer){round_trip + local * cut / 3, edge * (3 - cut) / 3,
                                         bytes[cut], bytes[cut] / rate};
    return member;
}

static double simulated_mean(const Fleet *fleet, Policy policy, double duration) {
    check(simulate(seconds, fleet, grants, policy, duration, &error));
    double sum = 0;
    for (size_t m = 0; m < fleet->member_count; m++)
        sum += seconds[m];
    return sum / (double)fleet->member_count;
}

static double mean_from_offer(const Fleet *fleet, size_t offer, Policy policy, double duration) {
    for (size_t m = 0; m < fleet->member_count; m++)
        grants[m].offer = offer;
    return simulated_mean(fleet, policy, duration);
}

/* `frames` a second come from the whole fleet; 0 means back to back. */
static void print_scenario(size_t count, double frames, double megabits) {
    size_t fleets = count <= 16 ? 20 : count <= 200 ? 3 : 1;
    double interval = frames > 0 ? (double)count / frames : 0, duration = MAX(100 * interval, 300);
    double local = 0, offloaded = 0, alone = 0, joint = 0, predicted = 0;
    double least_gain = INFINITY, errors = 0, users = 0;
    for (size_t seed = 0; seed < fleets; seed++) {
        Random random = {seed};
        Fleet fleet = {members, count, FLEET_MEAN_LATENCY, megabits * 1e6 / 8};
        for (size_t m = 0; m < count; m++)
            members[m] = camera(&random, m, interval, fleet.link_rate);
        double rivals[] = {mean_from_offer(&fleet, 0, FIXED, duration),
                           mean_from_offer(&fleet, 1, FIXED, MAX(0.3 * (double)count, 300)),
                           mean_from_offer(&fleet, 0, SELFISH, duration)};
        check(allocate_afresh(grants, &fleet, &error));
        double mean = simulated_mean(&fleet, GRANTED, duration);
        local += rivals[0];
        offloaded += rivals[1];
        alone += rivals[2];
        joint += mean;
        least_gain = fmin(least_gain, fmin(rivals[0], fmin(rivals[1], rivals[2])) / mean);
        for (size_t m = 0; m < count; m++) {
            predicted += grants[m].seconds / (double)count;
            errors += fabs(grants[m].seconds / seconds[m] - 1);
            users += grants[m].offer > 0;
        }
    }
    double scale = 1e3 / (double)fleets;
    printf(frames > 0 ? "%7zu %10.3g s" : "%7zu back to back", count, interval);
    printf(" %6.0f %6.0f %9.0f %6.0f %6.0f %5.2fx %5.2fx %9.0f %+6.1f%% %6.1f%%\n", megabits,
           local * scale, offloaded * scale, alone * scale, joint * scale,
           fmin(local, fmin(offloaded, alone)) / joint, least_gain, users / (double)fleets,
           100 * (predicted / joint - 1), 100 * errors / users);
}

/* The server manages about 48 whole frames a second, and the links 30 and 150 photos. */
static void print_simulation(void) {
    static const size_t COUNTS[] = {16, 200, 1000, MOST_DEVICES};
    static const double FRAMES[] = {32, 80, 0}, MEGABITS[] = {20, 100};
    printf("\nSIMULATION: mean over devices of their latency in ms, on one server and one link.\n"
           "gain: over the best of the other three; least: the same in the least favourable fleet."
           "\nmodel: error of the predicted mean; each: mean absolute error for a device that "
           "offloads.\n%7s %12s %6s %6s %9s %6s %6s %6s %6s %9s %7s %7s\n",
           "devices", "interval", "Mbit/s", "local", "offloaded", "alone", "joint", "gain", "least",
           "offloads", "model", "each");
    for (size_t c = 0; c < COUNT_OF(COUNTS); c++)
        for (size_t f = 0; f < COUNT_OF(FRAMES); f++)
            for (size_t l = 0; l < COUNT_OF(MEGABITS); l++)
                print_scenario(COUNTS[c], FRAMES[f], MEGABITS[l]);
}

int main(int argc, char **argv) {
    if (argc < 2 || strcmp(argv[1], "gap") == 0)
        print_all_gaps();
    if (argc < 2 || strcmp(argv[1], "time") == 0)
        print_times();
    if (argc < 2 || strcmp(argv[1], "simulation") == 0)
        print_simulation();
    return 0;
}
