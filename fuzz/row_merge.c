/* The input is a sequence of bodies of evidence. Each that is well-formed is merged into one row.
 */
#include "base/row_merge.h"
#include "base/row.h"
#include "core/dcbor.h"
#include "core/text.h"
#include "fuzz.h"

static struct evidence read_body(struct bytes body)
{
    return evidence_read(&(struct commit){.kind = bytes_str(KIND_EVIDENCE), .body = body}, false);
}

static void check_merged(struct bytes body, const struct evidence *row,
                         const struct evidence *later)
{
    struct bytes rest = body, value;
    struct dcbor_cursor targets;
    struct buffer line = {0};
    struct error err;
    /* A lone target's fields move two levels down when a second one comes. */
    FUZZ_CHECK(dcbor_take_value(&rest, DCBOR_MAX_DEPTH + 2, &value, &err) == ST_OK &&
               rest.len == 0);
    struct evidence merged = read_body(body);
    uint64_t sum = row->count + later->count;
    FUZZ_CHECK(merged.part == EVIDENCE_FIRST && merged.step == row->step &&
               bytes_equal(merged.class, row->class));
    FUZZ_CHECK(merged.weight ==
               (later->weight == EVIDENCE_FINDING ? EVIDENCE_FINDING : row->weight));
    FUZZ_CHECK(merged.count == (sum < DCBOR_MAX_INT ? sum : DCBOR_MAX_INT));
    if (dcbor_find(body, FIELD_TARGETS, &value))
        FUZZ_CHECK(dcbor_open(value, DCBOR_ARRAY, &targets) && targets.left <= ROW_MAX_TARGETS);
    row_append(&line, &(struct commit){0}, &merged, bytes_str(""));
    FUZZ_CHECK(utf8_valid(buffer_view(&line)));
    buffer_free(&line);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = bytes_of(data, size), body;
    struct buffer held = {0};
    struct evidence row = {0};
    struct evidence_totals totals = {0};
    struct error err;
    while (dcbor_take_value(&in, DCBOR_MAX_DEPTH, &body, &err) == ST_OK) {
        struct evidence later = read_body(body);
        struct buffer merged = {0};
        if (later.part == EVIDENCE_ALONE)
            continue;
        evidence_count(&later, &totals);
        if (row.weight == EVIDENCE_NONE) {
            row = later;
            continue;
        }
        row_merge(&merged, row.body, body);
        check_merged(buffer_view(&merged), &row, &later);
        buffer_free(&held);
        held = merged;
        row = read_body(buffer_view(&held));
    }
    FUZZ_CHECK((totals.findings > 0) == (row.weight == EVIDENCE_FINDING));
    buffer_free(&held);
    return 0;
}
