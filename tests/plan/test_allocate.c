/* The allocator against brute force, and on fleets whose answer is plain. */
#include <string.h>

#include "base/sizes.h"
#include "random_fleet.h"
#include "unit.h"

enum { MOST = 300, OBJECTIVES = 3 };
static Member members[MOST];
static Grant grants[MOST];

static void assert_sound(const Fleet *fleet) {
    double compute = 0, link = 0;
    for (size_t m = 0; m < fleet->member_count; m++) {
        const Grant *grant = &grants[m];
        assert_true(grant->offer < members[m].offer_count);
        const Offer *offer = &members[m].offers[grant->offer];
        double alone = offer->own_seconds + offer->edge_seconds + offer->transfer_seconds;
        assert_true(isfinite(grant->seconds) && grant->seconds >= alone * (1 - 1e-12));
        assert_true(offer->edge_seconds > 0 ? grant->compute_share > 0 : grant->compute_share == 0);
        assert_true(offer->bytes > 0 ? grant->link_share > 0 : grant->link_share == 0);
        compute += grant->compute_share;
        link += grant->link_share;
    }
    assert_true(compute == 0 || fabs(compute - 1) < 1e-9);
    assert_true(link == 0 || fabs(link - 1) < 1e-9);
}

/* Returns how many members changed their offer. */
static size_t reallocate(const Fleet *fleet) {
    size_t before[MOST], changes = 0, count = fleet->member_count;
    Error error;
    for (size_t m = 0; m < count; m++)
        before[m] = grants[m].offer;
    assert_true(fleet_allocate(grants, fleet, &error));
    assert_sound(fleet);
    for (size_t m = 0; m < count; m++)
        changes += grants[m].offer != before[m];
    return changes;
}

static void allocate(const Fleet *fleet) {
    Error error;
    assert_true(allocate_afresh(grants, fleet, &error));
    assert_sound(fleet);
}

/* Offer 1 sends 50 KB and takes 30 ms of the server: 40 ms in all. */
static Fleet cameras(size_t count, double local, double interval) {
    for (size_t m = 0; m < count; m++)
        members[m] = (Member){{{local}, {0.005, 0.03, 5e4, 0.005}}, 2, interval, 1};
    return (Fleet){members, count, FLEET_MEAN_LATENCY, 1e7};
}

static Fleet pinned_cameras(size_t count, double interval) {
    Fleet fleet = cameras(count, 0, interval);
    for (size_t m = 0; m < count; m++)
        members[m] = (Member){{members[m].offers[1]}, 1, interval, 1};
    return fleet;
}

static size_t offloading(const Fleet *fleet) {
    size_t count = 0;
    for (size_t m = 0; m < fleet->member_count; m++)
        count += grants[m].compute_share > 0;
    return count;
}

static void assert_near_brute_force(size_t fleets, Range sizes, size_t fewest, size_t most) {
    for (size_t i = 0; i < fleets; i++) {
        Random random = {i};
        size_t count = sizes.begin + random_below(&random, range_size(sizes));
        Fleet fleet = random_fleet(&random, members, count, fewest, most, i % 4);
        fleet.objective = (FleetObjective)(i % OBJECTIVES);
        double gap = gap_to_brute_force(&fleet);
        if (!(gap <= 0.02))
            fail_msg("fleet %zu is %g above the best", i, gap);
    }
}

static void small_fleets_match_brute_force(void **) {
    assert_near_brute_force(3000, (Range){1, 6}, 1, 4);
}

static void fleets_too_large_to_enumerate_match_brute_force(void **) {
    assert_near_brute_force(24, (Range){7, 8}, 4, 4);
}

static void a_lone_device_gets_its_best_offer(void **) {
    members[0] = (Member){{{1}, {0.25, 0.125, 1e6, 0.0625}, {0.5, 0.01, 1e3, 0.001}}, 3, 0, 2};
    for (int objective = 0; objective < OBJECTIVES; objective++) {
        allocate(&(Fleet){members, 1, (FleetObjective)objective, 1e6});
        assert_true(grants[0].offer == 1 && grants[0].seconds == 0.4375);
    }
}

static void six_slow_cameras_all_offload(void **) {
    Fleet fleet = cameras(6, 0.1, 1);
    allocate(&fleet);
    for (size_t m = 0; m < 6; m++)
        assert_true(grants[m].offer == 1 && grants[m].seconds > 0.04 && grants[m].seconds < 0.045);
}

static void at_capacity_devices_take_turns(void **) {
    Fleet fleet = pinned_cameras(20, 0);
    allocate(&fleet);
    assert_true(fabs(grants[0].seconds - 20 * 0.03) < 1e-3);
    fleet.link_rate = 1e6;
    allocate(&fleet);
    assert_true(fabs(grants[0].seconds - 20 * 0.05) < 1e-3);
    /* One that stays within its share passes the others. */
    fleet.link_rate = INFINITY;
    members[0].interval_seconds = 5;
    allocate(&fleet);
    assert_true(grants[0].seconds < 0.15 && grants[1].seconds > 0.55);
}

static void only_some_of_many_equal_devices_offload(void **) {
    Fleet fleet = cameras(MOST, 0.5, 3);
    allocate(&fleet);
    assert_in_range(offloading(&fleet), 75, 99); /* 100 would fill the server */
}

static void a_small_gain_stays_local(void **) {
    Fleet fleet = cameras(2, 0.0415, 100);
    members[1].offers[0].own_seconds = 0.043;
    allocate(&fleet);
    assert_true(grants[0].offer == 0 && grants[1].offer == 1);
}

static void plans_change_only_for_a_clear_gain(void **) {
    for (int objective = 0; objective <= FLEET_WORST_LATENCY; objective++) {
        Fleet fleet = cameras(1, 0.043, 1);
        fleet.objective = (FleetObjective)objective;
        allocate(&fleet);
        members[0].offers[0].own_seconds = 0.0415;
        assert_int_equal(reallocate(&fleet), 0);
        members[0].offers[0].own_seconds = 0.035;
        assert_int_equal(reallocate(&fleet), 1);
        members[0].offers[0].own_seconds = 0.043;
        assert_int_equal(reallocate(&fleet), 0);
    }
}

static void noise_moves_few_and_one_in_many_still_moves(void **) {
    Random random = {};
    Fleet fleet = cameras(MOST, 0.5, 3);
    allocate(&fleet);
    size_t changes = 0, local = 0;
    for (int round = 0; round < 5; round++) {
        for (size_t m = 0; m < MOST; m++)
            members[m].offers[0].own_seconds = random_spread(&random, 0.49, 0.51);
        changes += reallocate(&fleet);
    }
    assert_in_range(changes, 0, 3);
    while (grants[local].offer != 0)
        local++;
    members[local].offers[0].own_seconds = 2;
    assert_in_range(reallocate(&fleet), 1, 3);
    assert_int_equal(grants[local].offer, 1);
}

static void priority_and_deadlines_win_larger_shares(void **) {
    for (int objective = 0; objective < OBJECTIVES; objective++) {
        Fleet fleet = pinned_cameras(10, 0);
        fleet.objective = (FleetObjective)objective;
        members[1].priority = 4;
        members[2].deadline_seconds = 0.15;
        allocate(&fleet);
        for (size_t m = 1; m <= 2; m++)
            assert_true(grants[m].compute_share > 1.5 * grants[0].compute_share &&
                        grants[m].link_share > 1.5 * grants[0].link_share);
        assert_true(grants[1].seconds < grants[0].seconds && grants[2].seconds <= 0.15);
    }
}

static void a_deadline_comes_before_the_mean(void **) {
    Fleet fleet = cameras(4, 1, 0);
    allocate(&fleet);
    assert_int_equal(offloading(&fleet), 4);
    members[3].deadline_seconds = 0.041;
    allocate(&fleet);
    assert_true(offloading(&fleet) == 1 && grants[3].seconds <= 0.041);
    members[2].deadline_seconds = 0.041;
    members[2].priority = 2;
    allocate(&fleet);
    assert_true(offloading(&fleet) == 1 && grants[2].seconds <= 0.041);
}

static void the_worst_off_are_favoured(void **) {
    Fleet fleet = pinned_cameras(3, 1);
    fleet.objective = FLEET_WORST_LATENCY;
    members[1].offers[0].own_seconds = 0.5;
    allocate(&fleet);
    assert_true(grants[1].compute_share > 1.5 * grants[0].compute_share);
    /* Where nothing helps the worst off, the mean decides. */
    fleet = cameras(3, 0.1, 1);
    fleet.objective = FLEET_WORST_LATENCY;
    members[0] = (Member){{{5}}, 1, 1, 1};
    allocate(&fleet);
    assert_int_equal(offloading(&fleet), 2);
}

static void waiting_costs_energy(void **) {
    Fleet fleet = cameras(8, 0.01, 0);
    fleet.objective = FLEET_ENERGY;
    for (size_t m = 0; m < 8; m++) {
        members[m].offers[0].joules = 1;
        members[m].offers[1].joules = 0.5;
    }
    allocate(&fleet);
    assert_int_equal(offloading(&fleet), 8);
    for (size_t m = 0; m < 8; m++)
        members[m].waiting_watts = 4;
    allocate(&fleet);
    assert_in_range(offloading(&fleet), 1, 4);
}

static double extreme(Random *random) {
    static const double VALUES[] = {0, 0, 5e-324, 1e-300, 1e-12, 1e-3, 1, 1e6, 1e12};
    return VALUES[random_below(random, COUNT_OF(VALUES))];
}

static void extreme_numbers_give_sound_grants(void **) {
    Random random = {};
    for (size_t i = 0; i < 1500; i++) {
        size_t count = i % 250 < OBJECTIVES ? 40 : 1 + random_below(&random, 4);
        for (size_t m = 0; m < count; m++) {
            Member *member = &members[m];
            *member = (Member){.offer_count = 1 + random_below(&random, 3)};
            double *numbers[] = {&member->interval_seconds, &member->priority,
                                 &member->deadline_seconds, &member->waiting_watts};
            for (size_t n = 0; n < COUNT_OF(numbers); n++)
                *numbers[n] = extreme(&random);
            for (size_t o = 0; o < member->offer_count; o++) {
                double values[sizeof(Offer) / sizeof(double)];
                for (size_t n = 0; n < COUNT_OF(values); n++)
                    values[n] = extreme(&random);
                memcpy(&member->offers[o], values, sizeof values);
            }
            grants[m].offer = random_below(&random, 5); /* may be no offer any more */
        }
        double rate = extreme(&random);
        reallocate(
            &(Fleet){members, count, (FleetObjective)(i % OBJECTIVES), rate > 0 ? rate : INFINITY});
    }
}

static void failures_say_why(void **) {
    Error error;
    Fleet fleet = cameras(0, 1, 1);
    assert_true(fleet_allocate(grants, &fleet, &error));
    fleet = cameras(2, 1, 1);
    members[1].offer_count = 0;
    assert_false(fleet_allocate(grants, &fleet, &error));
    assert_non_null(strstr(error.message, "0 offers"));
    fleet.link_rate = NAN;
    assert_false(fleet_allocate(grants, &fleet, &error));
    assert_non_null(strstr(error.message, "above zero"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_fleets_match_brute_force),
        cmocka_unit_test(fleets_too_large_to_enumerate_match_brute_force),
        cmocka_unit_test(a_lone_device_gets_its_best_offer),
        cmocka_unit_test(six_slow_cameras_all_offload),
        cmocka_unit_test(at_capacity_devices_take_turns),
        cmocka_unit_test(only_some_of_many_equal_devices_offload),
        cmocka_unit_test(a_small_gain_stays_local),
        cmocka_unit_test(plans_change_only_for_a_clear_gain),
        cmocka_unit_test(noise_moves_few_and_one_in_many_still_moves),
        cmocka_unit_test(priority_and_deadlines_win_larger_shares),
        cmocka_unit_test(a_deadline_comes_before_the_mean),
        cmocka_unit_test(the_worst_off_are_favoured),
        cmocka_unit_test(waiting_costs_energy),
        cmocka_unit_test(extreme_numbers_give_sound_grants),
        cmocka_unit_test(failures_say_why),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
