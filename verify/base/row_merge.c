#include "base/row_merge.h"

#include "base/fields.h"
#include "core/dcbor.h"

/* The fields that describe one attempt, at the top of a body or in one of its targets. */
static const char *const attempt_fields[] = {FIELD_TARGET,       FIELD_ACTION, FIELD_CALL,
                                             FIELD_ERRNO,        FIELD_NOTE,   FIELD_PROGRAM,
                                             FIELD_SHARED_MEMORY};

struct slot {
    struct bytes attempt; /* An encoded map with the fields above. */
    int64_t count;
};

struct targets {
    struct slot slots[ROW_MAX_TARGETS];
    int64_t used;
    int64_t unlisted;
};

/* Sums stop at the largest integer that a body can hold. */
static int64_t add(int64_t a, int64_t b)
{
    return a + b < DCBOR_MAX_INT ? a + b : DCBOR_MAX_INT;
}

/* The field if it is an integer above `least`, and otherwise `least`. */
static int64_t at_least(struct bytes map, const char *key, int64_t least)
{
    int64_t value;
    return dcbor_get_int(map, key, &value) && value > least ? value : least;
}

static bool same_target(struct bytes a, struct bytes b)
{
    struct bytes target_a = {0}, target_b = {0};
    dcbor_get_text(a, FIELD_TARGET, &target_a);
    dcbor_get_text(b, FIELD_TARGET, &target_b);
    return bytes_equal(target_a, target_b);
}

static void append_slot(struct targets *targets, struct slot slot)
{
    if (targets->used < ROW_MAX_TARGETS)
        targets->slots[targets->used++] = slot;
    else
        targets->unlisted = add(targets->unlisted, slot.count);
}

/* Puts a later commit's target where it asks to be. A request that would write over another target
 * while there is room is not followed: the target then goes by its text. */
static void update_slot(struct targets *targets, struct slot slot)
{
    int64_t at = at_least(slot.attempt, FIELD_SLOT, -1);
    bool exists = at >= 0 && at < targets->used;
    if (exists && targets->used == ROW_MAX_TARGETS &&
        dcbor_is_true(slot.attempt, FIELD_DISPLACES)) {
        targets->unlisted = add(targets->unlisted, targets->slots[at].count);
        targets->slots[at] = slot;
        return;
    }
    if (at != targets->used && !(exists && same_target(targets->slots[at].attempt, slot.attempt))) {
        at = 0;
        while (at < targets->used && !same_target(targets->slots[at].attempt, slot.attempt))
            at++;
    }
    if (at == targets->used)
        append_slot(targets, slot);
    else
        targets->slots[at] = (struct slot){slot.attempt, add(targets->slots[at].count, slot.count)};
}

/* Gives each of a body's targets to `place`. A body with no list has one target, at its top. */
static void read_targets(struct targets *targets, struct bytes body,
                         void (*place)(struct targets *, struct slot))
{
    struct bytes list, map;
    struct dcbor_cursor cursor;
    int64_t unlisted = at_least(body, FIELD_UNLISTED, 0);
    int64_t left = at_least(body, FIELD_COUNT, 1) - unlisted;
    if (dcbor_find(body, FIELD_TARGETS, &list) && dcbor_open(list, DCBOR_ARRAY, &cursor) &&
        cursor.left > 0) {
        while (dcbor_next(&cursor, NULL, &map))
            place(targets, (struct slot){map, at_least(map, FIELD_COUNT, 1)});
    } else if (left > 0) {
        place(targets, (struct slot){body, left});
    }
    targets->unlisted = add(targets->unlisted, unlisted);
}

static void copy_field(struct fields *out, struct bytes map, const char *key)
{
    struct bytes value;
    if (dcbor_find(map, key, &value))
        buffer_append(fields_add(out, bytes_str(key)), value);
}

static void copy_attempt(struct fields *out, struct bytes map)
{
    for (size_t i = 0; i < COUNT_OF(attempt_fields); i++)
        copy_field(out, map, attempt_fields[i]);
}

static void write_targets(struct buffer *out, const struct targets *targets)
{
    dcbor_put_array(out, (size_t)targets->used);
    for (int64_t i = 0; i < targets->used; i++) {
        struct fields map = {0};
        copy_attempt(&map, targets->slots[i].attempt);
        fields_int(&map, FIELD_COUNT, targets->slots[i].count);
        fields_finish(&map, out);
    }
}

static size_t gravity(struct bytes body)
{
    static const char *const outcomes[] = {"noted", "throttled", "blocked", "killed"};
    struct bytes outcome = {0};
    size_t rank = 0;
    dcbor_get_text(body, FIELD_OUTCOME, &outcome);
    while (rank < COUNT_OF(outcomes) && !bytes_is(outcome, outcomes[rank]))
        rank++;
    return rank;
}

void row_merge(struct buffer *out, struct bytes row, struct bytes later)
{
    struct targets targets = {0};
    read_targets(&targets, row, append_slot);
    read_targets(&targets, later, update_slot);
    struct bytes gravest = gravity(later) > gravity(row) ? later : row;

    struct fields body = {0};
    copy_field(&body, row, FIELD_CLASS);
    copy_field(&body, row, FIELD_SOURCE);
    copy_field(&body, row, FIELD_STEP);
    copy_field(&body, gravest, FIELD_OUTCOME);
    copy_attempt(&body, gravest);
    fields_int(&body, FIELD_COUNT,
               add(at_least(row, FIELD_COUNT, 1), at_least(later, FIELD_COUNT, 1)));
    if (targets.used > 1 || (targets.used == 1 && !same_target(targets.slots[0].attempt, gravest)))
        write_targets(fields_add(&body, bytes_str(FIELD_TARGETS)), &targets);
    if (targets.unlisted > 0)
        fields_int(&body, FIELD_UNLISTED, targets.unlisted);
    fields_finish(&body, out);
}
