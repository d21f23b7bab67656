/* A part: a stretch of the log as one object. It is a segment with no checkpoints, and then a pack
 * with the blobs that its commits are the first to name (spec/storage.md). No I/O. */
#ifndef NIGHTLOG_BUCKET_PART_H
#define NIGHTLOG_BUCKET_PART_H

#include "base/group.h"
#include "base/segment.h"
#include "core/commit.h"
#include "core/table.h"

struct part_writer;

struct part_writer *part_writer_create(void);      /* NULL if memory ran out. */
void part_writer_free(struct part_writer *writer); /* Accepts NULL. */
void part_writer_clear(struct part_writer *writer);
size_t part_writer_bytes(const struct part_writer *writer); /* So far, roughly. */

/* Adds a compressed blob, unless it has it. It comes before the group that names it. */
MUST_CHECK enum status part_add_blob(struct part_writer *writer, const struct hash *hash,
                                     struct bytes frame, struct error *err);
/* Ignores the group's locations. Small groups are joined. */
MUST_CHECK enum status part_add_group(struct part_writer *writer, const struct group *group,
                                      struct error *err);
/* Replaces `out` with the object, and clears the writer. It must have a group. */
MUST_CHECK enum status part_finish(struct part_writer *writer, struct buffer *out,
                                   struct error *err);

struct part_visitor {
    /* Optional. Each blob of a group, checked against its hash, before that group. */
    enum status (*blob)(void *context, const struct hash *hash, struct bytes frame,
                        struct error *err);
    /* The group's locations are places in `pack`, and what is there has been checked. */
    enum status (*group)(void *context, const struct group *group, struct bytes pack,
                         struct error *err);
    void *context;
    uint64_t from; /* Groups that end at this size or before it are left out. */
};

/* ST_INVALID, before any visit, unless its records are whole and claim to go from size `begin` to
 * the tree `end`. The roots are for the visitor to check. */
MUST_CHECK enum status part_read(struct bytes in, uint64_t begin, const struct tree_head *end,
                                 const struct part_visitor *visitor, struct error *err);

#endif
