/* Shared by the tracker's files. */
#ifndef NIGHTLOG_WORKSPACE_TRACKER_INTERNAL_H
#define NIGHTLOG_WORKSPACE_TRACKER_INTERNAL_H

#include "core/hash.h"
#include "workspace/changes.h"
#include "workspace/ignore.h"
#include "workspace/tracker.h"

#define MAX_TEXT_BYTES (1U << 20)    /* Of a file that gets a diff. */
#define MAX_HASHED_BYTES (64U << 20) /* A larger file is compared by its size and ctime alone. */
#define NO_NAME ""                   /* For a listing that enters every folder. */

struct file { /* As it was last seen. */
    struct tree_entry entry;
    enum {
        CONTENT_UNKNOWN,
        CONTENT_AT_START,
        CONTENT_HASHED,
        CONTENT_KEPT, /* And hashed. */
    } known;
    struct hash hash;
    struct buffer content;
    bool is_private; /* It was ignored or filtered at the start, under this name or another. */
    bool is_changed; /* Since the start. Only then are the next two set. */
    enum ignore_class class;
    size_t folder_len;
};

struct tracker {
    struct path run_folder;
    struct changes copy; /* Only its starting state and its root. */
    struct file **files; /* In order of path. */
    size_t count;
    size_t kept_bytes;
};

/* Where the path is in tracker->files, or would be. */
size_t tracker_position(const struct tracker *tracker, const char *path);
/* The file as it was last seen, and as it was at the start. NULL if there was none. */
struct file *tracker_file(const struct tracker *tracker, const char *path);
const struct tree_entry *tracker_start(const struct tracker *tracker, const char *path);
void tracker_free_file(struct tracker *tracker, struct file *file); /* Accepts NULL. */

/* Appends what the file held when it was last seen. */
bool tracker_read_earlier(const struct tracker *tracker, const struct file *file,
                          struct buffer *out);
bool tracker_can_compare(const struct file *file); /* By its content. */
void tracker_note_status(struct file *file, const struct tree_entry *now);

/* A listing with ".git" pruned lacks what is in those, and may name files that were taken out. */
MUST_CHECK enum status tracker_complete_listing(int root, const struct tree *surveyed,
                                                struct tree *all, struct error *err);

/* Sets *out to the paths that differ from what was last seen, sorted, with `removed` set where no
 * file is. The caller frees it in either case. */
MUST_CHECK enum status tracker_find_differences(struct tracker *tracker,
                                                const struct tracker_look *asked, struct tree *out,
                                                struct error *err);
/* Describes them in *out, which takes their paths. The tracker then remembers all, or on failure
 * none. */
MUST_CHECK enum status tracker_accept(struct tracker *tracker, struct tree *differences,
                                      struct edits *out, struct error *err);

#endif
