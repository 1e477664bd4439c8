#include <math.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/cpu_budget.h"
#include "base/file.h"
#include "base/min_cut.h"
#include "base/text.h"
#include "base/workers.h"
#include "unit.h"

enum { ITEMS = 8 };

typedef struct {
    double own[ITEMS][2], pair[ITEMS][ITEMS];
} Prices;

static double price_of(const Prices *prices, unsigned on_second) {
    double total = 0;
    for (int a = 0; a < ITEMS; a++) {
        total += prices->own[a][on_second >> a & 1];
        for (int b = 0; b < ITEMS; b++)
            total += !(on_second >> a & 1) && on_second >> b & 1 ? prices->pair[a][b] : 0;
    }
    return total;
}

static void min_cut_matches_brute_force(void **) {
    srand48(1);
    for (int round = 0; round < 300; round++) {
        Prices prices;
        MinCut cut = min_cut_start(ITEMS);
        for (int a = 0; a < ITEMS; a++) {
            prices.own[a][0] = drand48();
            prices.own[a][1] = drand48() < 0.1 ? INFINITY : drand48();
            min_cut_item_costs(&cut, a, prices.own[a][0], prices.own[a][1]);
            for (int b = 0; b < ITEMS; b++)
                min_cut_pair_cost(&cut, a, b, prices.pair[a][b] = fmax(drand48() - 0.7, 0));
        }
        bool sides[ITEMS];
        Error error;
        assert_true(min_cut_solve(&cut, sides, ITEMS, &error));
        unsigned chosen = 0;
        for (int a = 0; a < ITEMS; a++)
            chosen |= (unsigned)sides[a] << a;
        for (unsigned other = 0; other < 1U << ITEMS; other++)
            assert_true(price_of(&prices, chosen) <= price_of(&prices, other) + 1e-9);
    }
}

typedef struct {
    int runs[100];
    atomic_int busy[5], clashes;
} Tally;

static void count_task(const void *job, size_t task, size_t thread) {
    Tally *tally = (Tally *)job;
    tally->clashes += tally->busy[thread]++;
    tally->runs[task]++;
    tally->busy[thread]--;
}

static void workers_run_each_task_once_awake_or_asleep(void **) {
    Error error;
    Workers *workers = workers_create(5, &error);
    for (size_t round = 0; round < 20000; round++) {
        Tally tally = {};
        workers_run(workers, count_task, &tally, round % 100);
        for (size_t task = 0; task < 100; task++)
            assert_int_equal(tally.runs[task], task < round % 100);
        assert_int_equal(tally.clashes, 0);
        if (round % 500 == 0)
            usleep(1000);
    }
    workers_free(workers);
}

static void put(const char *root, const char *folder, const char *name, const char *text) {
    Path path;
    Error error;
    assert_true(path_format(&path, &error, "%s/%s", root, folder) &&
                folder_create(path.text, &error));
    assert_true(path_format(&path, &error, "%s/%s/%s", root, folder, name));
    assert_true(file_write(path.text, text, strlen(text), &error));
}

static void the_tightest_quota_above_a_group_counts(void **) {
    put("cgroups/v2", "a", "cpu.max", "200000 100000\n");
    put("cgroups/v2", "a/b", "cpu.max", "max 100000\n");
    put("cgroups/v2", "c", "cpu.max", "50000 100000\n");
    put("cgroups/v1", "a", "cpu.cfs_quota_us", "350000\n");
    put("cgroups/v1", "a", "cpu.cfs_period_us", "100000\n");
    put("cgroups/v2", "a/b", "memory.max", "1000000\n");
    assert_true(cgroup_quota("cgroups/v2", "/a/b").cores == 2);
    assert_true(cgroup_quota("cgroups/v2", "/a/b").memory_bytes == 1e6);
    assert_true(cgroup_quota("cgroups/v2", "/c").cores == 0.5);
    assert_true(isinf(cgroup_quota("cgroups/v2", "/").cores));
    assert_true(cgroup_quota("cgroups/v1", "/a").cores == 3.5);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(min_cut_matches_brute_force),
                                       cmocka_unit_test(workers_run_each_task_once_awake_or_asleep),
                                       cmocka_unit_test(the_tightest_quota_above_a_group_counts)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
