#include "client/scan.h"

#include "client/records.h"
#include "lib/checkpoint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct scan {
    struct path folder;
    uint64_t from;
    bool checks; /* Roots, the head and the tail. */
    struct buffer head;
    struct tree_head head_tree;
    struct buffer segments; /* Of uint64_t: the first indexes, from the starting one on. */
    size_t segment_at;
    struct records records;
    struct group_reader *reader;
    struct merkle_frontier frontier;
    struct tree_head tree; /* After the last group. */
    bool has_group;
    uint64_t signed_size;
    struct hash *ids; /* GROUP_MAX_ENTRIES */
    struct scan_batch batch;
};

struct path segment_path(const char *folder, uint64_t first_index)
{
    return path_format("%s/" FOLDER_SEGMENTS "/%020" PRIu64 ".seg", folder, first_index);
}

static size_t segment_count(const struct scan *scan)
{
    return scan->segments.len / sizeof(uint64_t);
}

static uint64_t segment_name(const struct scan *scan, size_t i)
{
    uint64_t name;
    memcpy(&name, scan->segments.ptr + i * sizeof name, sizeof name);
    return name;
}

static struct place here(const struct scan *scan)
{
    return (struct place){segment_name(scan, scan->segment_at), scan->records.offset};
}

static enum status locate(const struct scan *scan, struct place place, struct error *err)
{
    return error_wrap(err, "%s at offset %" PRIu64,
                      segment_path(scan->folder.text, place.segment).text, place.offset);
}

static enum status read_head(struct scan *scan, struct error *err)
{
    struct path path = path_join(scan->folder.text, FOLDER_HEAD);
    struct checkpoint head;
    enum status st = file_read(path.text, NOTE_MAX_BYTES, &scan->head, err);
    if (st != ST_OK)
        return st == ST_NOT_FOUND ? ST_OK : st;
    if (checkpoint_parse(buffer_view(&scan->head), &head, err) != ST_OK) {
        error_prefix(err, "%s is damaged", path.text);
        return error_recast(err, ST_INVALID);
    }
    scan->head_tree = head.tree;
    return ST_OK;
}

static enum status list_segments(struct scan *scan, uint64_t first, struct error *err)
{
    struct names names;
    struct path folder = path_join(scan->folder.text, FOLDER_SEGMENTS);
    enum status st = folder_list(folder.text, ".seg", &names, err);
    for (size_t i = 0; st == ST_OK && i < names.count; i++) {
        uint64_t name = strtoull(names.items[i], NULL, 10);
        if (name >= first && strspn(names.items[i], "0123456789") == 20 &&
            strlen(names.items[i]) == 24)
            buffer_append(&scan->segments, bytes_of(&name, sizeof name));
    }
    names_free(&names);
    if (st != ST_OK && st != ST_NOT_FOUND)
        return st;
    if (scan->segments.len == 0 && scan->head.len == 0 && first == 0)
        return error_set(err, ST_NOT_FOUND, "there is no log in %s", scan->folder.text);
    if (scan->segments.len == 0 || segment_name(scan, 0) != first)
        return error_set(err, ST_INVALID, "%s is missing",
                         segment_path(scan->folder.text, first).text);
    return buffer_check(&scan->segments, err);
}

static enum status open_segment(struct scan *scan, struct error *err)
{
    uint64_t name = segment_name(scan, scan->segment_at);
    enum status st = records_open(&scan->records, segment_path(scan->folder.text, name).text, err);
    if (st == ST_OK && scan->records.header.first_index != name)
        st = error_set(err, ST_INVALID, "its header is that of the segment %" PRIu64,
                       scan->records.header.first_index);
    return st == ST_OK ? ST_OK : locate(scan, (struct place){name, 0}, err);
}

enum status scan_open_at(const char *folder, const struct scan_start *start, struct scan **out,
                         struct error *err)
{
    *out = NULL;
    struct scan *scan = calloc(1, sizeof *scan);
    if (scan == NULL)
        return error_no_memory(err);
    scan->records.fd = -1;
    scan->folder = path_trimmed(folder);
    scan->from = scan->tree.size = start->index;
    scan->checks = start->frontier != NULL;
    if (scan->checks)
        scan->frontier = *start->frontier;
    scan->reader = group_reader_create();
    scan->ids = malloc(GROUP_MAX_ENTRIES * sizeof *scan->ids);
    enum status st = scan->reader != NULL && scan->ids != NULL ? ST_OK : error_no_memory(err);
    /* The head first: while a daemon runs, what is read later can only be newer. */
    if (st == ST_OK && scan->checks)
        st = read_head(scan, err);
    if (st == ST_OK)
        st = list_segments(scan, start->place.segment, err);
    if (st == ST_OK)
        st = open_segment(scan, err);
    if (st != ST_OK) {
        scan_close(scan);
        return st;
    }
    scan->records.offset = start->place.offset;
    *out = scan;
    return ST_OK;
}

enum status scan_open(const char *folder, struct scan **out, struct error *err)
{
    static const struct merkle_frontier empty;
    struct scan_start start = {{0, SEGMENT_HEADER_BYTES}, 0, &empty};
    return scan_open_at(folder, &start, out, err);
}

static enum status check_tail(struct scan *scan, struct error *err)
{
    bool closed = scan->segment_at + 1 < segment_count(scan), signed_later = false;
    if (!closed && scan->checks &&
        records_signed_later(&scan->records, &signed_later, err) != ST_OK)
        return error_status(err);
    if (closed || signed_later)
        return error_set(err, ST_INVALID,
                         "the record after %" PRIu64 " commits is damaged, and signed ones follow",
                         scan->tree.size);
    return ST_OK;
}

/* Moves on to the next segment where one ends. */
static enum status next_record(struct scan *scan, struct record *out, struct place *place,
                               bool *found, struct error *err)
{
    for (;;) {
        *place = here(scan);
        if (records_next(&scan->records, out, found, err) != ST_OK)
            return locate(scan, *place, err);
        if (*found)
            return ST_OK;
        if (place->offset != scan->records.size)
            return check_tail(scan, err) == ST_OK ? ST_OK : locate(scan, *place, err);
        if (scan->segment_at + 1 == segment_count(scan))
            return ST_OK;
        uint64_t next = segment_name(scan, scan->segment_at + 1);
        if (next != scan->tree.size || scan->signed_size != next) {
            error_format(err, ST_INVALID,
                         "the segment ends with %" PRIu64 " commits signed, and the next one "
                         "begins at %" PRIu64,
                         scan->signed_size, next);
            return locate(scan, *place, err);
        }
        scan->segment_at++;
        if (open_segment(scan, err) != ST_OK)
            return error_status(err);
    }
}

static enum status grow_tree(struct scan *scan, const struct group *group, struct error *err)
{
    for (size_t i = 0; i < group->count; i++) {
        merkle_frontier_add(&scan->frontier, &scan->ids[i], NULL);
        if (scan->frontier.size != scan->head_tree.size)
            continue;
        struct tree_head tree = merkle_frontier_head(&scan->frontier);
        if (!hash_equal(&tree.root, &scan->head_tree.root))
            return error_set(err, ST_INVALID,
                             "the first %" PRIu64
                             " commits do not give the root in %s/" FOLDER_HEAD,
                             tree.size, scan->folder.text);
    }
    struct tree_head tree = merkle_frontier_head(&scan->frontier);
    if (!hash_equal(&tree.root, &group->tree.root))
        return error_set(err, ST_INVALID,
                         "the commits up to index %" PRIu64 " do not give the stored root",
                         tree.size - 1);
    return ST_OK;
}

static enum status take_group(struct scan *scan, struct bytes payload, struct error *err)
{
    struct group *group = &scan->batch.group;
    enum status st =
        group_read(scan->reader, payload, scan->has_group ? 0 : scan->from, group, err);
    if (st != ST_OK)
        return st;
    if (group->first_index != scan->tree.size)
        return error_set(err, ST_INVALID, "the group begins at index %" PRIu64 ", not %" PRIu64,
                         group->first_index, scan->tree.size);
    for (size_t i = 0; i < group->count; i++)
        scan->ids[i] = merkle_leaf_hash(group->entries[i].entry);
    scan->tree = group->tree;
    scan->has_group = true;
    return scan->checks ? grow_tree(scan, group, err) : ST_OK;
}

static enum status take_checkpoint(struct scan *scan, struct record record, struct error *err)
{
    struct checkpoint checkpoint;
    struct scan_batch *batch = &scan->batch;
    if (record.type != RECORD_CHECKPOINT)
        return error_set(err, ST_INVALID, "the checkpoint of size %" PRIu64 " is missing",
                         scan->tree.size);
    if (!checkpoint_record_parse(record.payload, &batch->time_ms, &batch->checkpoint) ||
        checkpoint_parse(batch->checkpoint, &checkpoint, err) != ST_OK)
        return error_set(err, ST_INVALID, "the checkpoint record is malformed");
    if (!scan->has_group || checkpoint.tree.size != scan->tree.size ||
        !hash_equal(&checkpoint.tree.root, &scan->tree.root))
        return error_set(err, ST_INVALID,
                         "the checkpoint of size %" PRIu64 " is not that of the %" PRIu64
                         " commits before it",
                         checkpoint.tree.size, scan->tree.size);
    scan->signed_size = scan->tree.size;
    return ST_OK;
}

/* `head` is written only once its checkpoint record is durable. */
static enum status check_end(const struct scan *scan, struct error *err)
{
    if (scan->head_tree.size <= scan->signed_size || scan->head_tree.size <= scan->from)
        return ST_OK;
    error_format(err, ST_INVALID,
                 "the segments %s after %" PRIu64 " signed commits, but %s/" FOLDER_HEAD
                 " shows that there were %" PRIu64,
                 scan->records.offset < scan->records.size ? "are damaged" : "end",
                 scan->signed_size, scan->folder.text, scan->head_tree.size);
    return locate(scan, here(scan), err);
}

enum status scan_next(struct scan *scan, const struct scan_batch **out, struct error *err)
{
    struct scan_batch *batch = &scan->batch;
    struct record record;
    bool found;
    *out = NULL;
    enum status st = next_record(scan, &record, &batch->place, &found, err);
    if (st != ST_OK || !found)
        return st != ST_OK ? st : check_end(scan, err);
    batch->ids = scan->ids;
    batch->checkpoint = bytes_of(NULL, 0);
    batch->checkpoint_place = batch->place;
    if (record.type == RECORD_GROUP) {
        if (take_group(scan, record.payload, err) != ST_OK)
            return locate(scan, batch->place, err);
        st = next_record(scan, &record, &batch->checkpoint_place, &found, err);
        if (st == ST_OK && !found)
            st = check_end(scan, err);
    } else {
        batch->group.first_index = scan->tree.size;
        batch->group.count = 0;
    }
    if (st == ST_OK && found && take_checkpoint(scan, record, err) != ST_OK)
        st = locate(scan, batch->checkpoint_place, err);
    if (st == ST_OK)
        *out = batch;
    return st;
}

struct scan_end scan_end(const struct scan *scan)
{
    return (struct scan_end){scan->records.header, scan->records.offset, scan->records.size};
}

struct bytes scan_head(const struct scan *scan)
{
    return buffer_view(&scan->head);
}

double scan_progress(const struct scan *scan)
{
    double within = (double)scan->records.offset / (double)(scan->records.size + 1);
    return ((double)scan->segment_at + within) / (double)segment_count(scan);
}

void scan_close(struct scan *scan)
{
    if (scan == NULL)
        return;
    records_close(&scan->records);
    group_reader_free(scan->reader);
    buffer_free(&scan->head);
    buffer_free(&scan->segments);
    free(scan->ids);
    free(scan);
}
