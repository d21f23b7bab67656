/* When the attempts of a step are due to be recorded, and what is kept of them. */
#include "unit/unit.h"

#include "run/tally.h"

#include <stdio.h>
#include <string.h>

#define HOUR_MS (3600ULL * 1000)

static void add(struct tally *tally, const char *prefix, uint64_t number,
                enum sandbox_outcome outcome, uint64_t now_ms)
{
    char target[32];
    snprintf(target, sizeof target, "%s%llu", prefix, (unsigned long long)number);
    struct sandbox_attempt attempt = {target,   outcome, 1,         "write",
                                      "openat", 0,       "/bin/sh", .detail = ""};
    assert_true(tally_add(tally, &attempt, now_ms));
}

struct totals {
    uint64_t count;
    size_t described;
};

static void record_if_due(struct tally *tally, uint64_t now_ms, struct totals *totals)
{
    if (tally->due_ms > now_ms)
        return;
    totals->count += tally->pending.count;
    totals->described += tally->pending.described_count;
    tally_mark_recorded(tally, &(struct hash){0}, now_ms);
}

static void eight_hours_of_repeats_make_few_commits(void **state)
{
    struct tally tally;
    struct totals totals = {0};
    uint64_t attempts = 0;
    (void)state;
    tally_init(&tally, 1, SANDBOX_FILESYSTEM);
    for (uint64_t now = 0; now < 8 * HOUR_MS; now += 100, attempts++) {
        add(&tally, "/", attempts % 30, SANDBOX_BLOCKED, now);
        record_if_due(&tally, now, &totals);
    }
    assert_in_range(tally.recorded.commits, 15, 30);
    assert_int_equal(totals.count + tally.pending.count, attempts);
    add(&tally, "/new", 0, SANDBOX_BLOCKED, 8 * HOUR_MS);
    assert_true(tally.due_ms <= 8 * HOUR_MS + TALLY_DELAY_MS);
    tally_free(&tally);
}

static void eight_hours_of_new_targets_make_a_bounded_number(void **state)
{
    struct tally tally;
    struct totals totals = {0};
    (void)state;
    tally_init(&tally, 1, SANDBOX_FILESYSTEM);
    for (uint64_t now = 0; now < 8 * HOUR_MS; now += 500) {
        record_if_due(&tally, now, &totals);
        add(&tally, "/", now, SANDBOX_NOTED, now);
    }
    assert_int_equal(totals.described, TALLY_MAX_TARGETS);
    assert_true(tally.recorded.capped);
    assert_in_range(tally.recorded.commits, TALLY_MAX_TARGETS, TALLY_MAX_TARGETS + 20);

    /* Warnings beyond the cap cannot hide a finding. */
    add(&tally, "/grave", 0, SANDBOX_BLOCKED, 8 * HOUR_MS);
    assert_true(tally.due_ms <= 8 * HOUR_MS + TALLY_DELAY_MS);
    assert_string_equal(tally.pending.described[0].target, "/grave0");
    assert_true(tally.slots[ROW_MAX_TARGETS - 1].displaces);
    tally_free(&tally);
}

static void findings_displace_warnings_in_a_full_list(void **state)
{
    struct tally tally;
    (void)state;
    tally_init(&tally, 1, SANDBOX_FILESYSTEM);
    for (uint64_t i = 1; i <= 25; i++)
        add(&tally, "/cache", i, SANDBOX_NOTED, 0);
    for (uint64_t i = 1; i <= 30; i++)
        add(&tally, "/f", i, SANDBOX_BLOCKED, 0);
    add(&tally, "/f", 1, SANDBOX_BLOCKED, 0);
    assert_int_equal(tally.pending.count, 56);
    assert_int_equal(tally.pending.unlisted, 56 - 21);
    assert_int_equal(tally.pending.described_count, 55);
    assert_string_equal(tally.pending.lead.target, "/f1");
    assert_string_equal(tally.slots[0].attempt.target, "/f1");
    assert_int_equal(tally.slots[0].added, 2);
    tally_free(&tally);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eight_hours_of_repeats_make_few_commits),
        cmocka_unit_test(eight_hours_of_new_targets_make_a_bounded_number),
        cmocka_unit_test(findings_displace_warnings_in_a_full_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
