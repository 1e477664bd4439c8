/* The order in which the fair queue serves. */
#include <math.h>

#include "plan/fair_queue.h"
#include "unit.h"

static void add(FairQueue *queue, Ticket *ticket, QueueFlow *flow, double seconds) {
    *ticket = (Ticket){flow, seconds};
    fair_queue_add(queue, ticket);
}

/* Three flows that always have a request waiting, each of which claims to take a second. */
static void assert_served(const double *weights, const double *real, const double *expected) {
    FairQueue queue = {};
    QueueFlow flows[3] = {{weights[0]}, {weights[1]}, {weights[2]}};
    Ticket tickets[3];
    double served[3] = {}, total = 0;
    for (size_t f = 0; f < 3; f++)
        add(&queue, &tickets[f], &flows[f], 1);
    for (int request = 0; request < 3000; request++) {
        Ticket *ticket = fair_queue_take(&queue);
        ptrdiff_t f = ticket - tickets;
        fair_queue_settle(&queue, ticket, real[f]);
        served[f] += real[f];
        total += real[f];
        add(&queue, ticket, &flows[f], 1);
    }
    for (size_t f = 0; f < 3; f++)
        assert_true(fabs(served[f] / total - expected[f]) < 0.01);
}

static void busy_flows_are_served_by_weight(void **) {
    const double weights[] = {0.6, 0.3, 0.1};
    assert_served(weights, (double[]){1, 1, 1}, weights);
    assert_served(weights, (double[]){0.1, 5, 1}, weights);
    assert_served((double[]){1, 1, 0}, (double[]){1, 1, 1}, (double[]){0.5, 0.5, 0});
}

static void a_modest_flow_passes_a_greedy_one(void **) {
    FairQueue queue = {};
    QueueFlow greedy = {1}, modest = {1};
    Ticket many[10], one;
    for (size_t i = 0; i < 10; i++)
        add(&queue, &many[i], &greedy, 1);
    assert_true(fair_queue_ahead(&queue, &greedy) == 10 && fair_queue_ahead(&queue, &modest) == 1);
    add(&queue, &one, &modest, 1);
    assert_true(queue.count == 11 && greedy.waiting == 10);
    assert_ptr_equal(fair_queue_take(&queue), &many[0]);
    assert_ptr_equal(fair_queue_take(&queue), &one);
    for (size_t i = 1; i < 10; i++)
        assert_ptr_equal(fair_queue_take(&queue), &many[i]);
    assert_null(fair_queue_take(&queue));
    assert_true(queue.count == 0 && greedy.waiting == 0);
}

static void an_idle_server_earns_neither_debt_nor_credit(void **) {
    FairQueue queue = {};
    QueueFlow early = {}, late = {1};
    Ticket first, second, third;
    for (int request = 0; request < 100; request++) {
        add(&queue, &first, &early, 1);
        fair_queue_settle(&queue, fair_queue_take(&queue), 1);
    }
    add(&queue, &first, &late, 1);
    add(&queue, &third, &late, 1);
    add(&queue, &second, &early, 1);
    assert_ptr_equal(fair_queue_take(&queue), &first);
    assert_ptr_equal(fair_queue_take(&queue), &second);
}

static void a_withdrawal_refunds_what_was_charged(void **) {
    FairQueue queue = {};
    QueueFlow flow = {0.125};
    Ticket ticket;
    add(&queue, &ticket, &flow, 1);
    flow.weight = 1;
    fair_queue_withdraw(&queue, &ticket);
    assert_true(flow.finish == 0 && flow.waiting == 0 && queue.count == 0);
    assert_null(fair_queue_take(&queue));
}

static void a_flow_keeps_its_order_after_a_refund(void **) {
    FairQueue queue = {};
    QueueFlow flow = {1};
    Ticket stale, older, newer;
    add(&queue, &stale, &flow, 10);
    add(&queue, &older, &flow, 1);
    fair_queue_withdraw(&queue, &stale);
    add(&queue, &newer, &flow, 1);
    assert_ptr_equal(fair_queue_take(&queue), &older);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(busy_flows_are_served_by_weight),
        cmocka_unit_test(a_modest_flow_passes_a_greedy_one),
        cmocka_unit_test(an_idle_server_earns_neither_debt_nor_credit),
        cmocka_unit_test(a_withdrawal_refunds_what_was_charged),
        cmocka_unit_test(a_flow_keeps_its_order_after_a_refund),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
