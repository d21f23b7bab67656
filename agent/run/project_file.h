/* The text of a project's saved settings: "name = value" lines (docs/projects.md). No I/O. */
#ifndef NIGHTLOG_RUN_PROJECT_FILE_H
#define NIGHTLOG_RUN_PROJECT_FILE_H

#include "core/buffer.h"

#define PROJECT_FILE_VERSION 1
#define PROJECT_FILE_MAX_BYTES (1024 * 1024)

enum project_value {
    PROJECT_TEXT,
    PROJECT_CHOICE,
    PROJECT_SIZE,
    PROJECT_NUMBER,
    PROJECT_PATH,
    PROJECT_HOST,
    PROJECT_VARIABLE, /* NAME or NAME=VALUE */
    PROJECT_SECRET,   /* NAME */
};

struct project_setting {
    const char *name; /* That of its flag. */
    enum project_value kind;
    bool repeats;
    bool is_ceiling;     /* If `serve` was given it, no project gets more. */
    const char *choices; /* For PROJECT_CHOICE: "a, b, c" */
};

extern const struct project_setting project_settings[]; /* Ends with {0}. */
const struct project_setting *project_setting_find(struct bytes name);

struct project_entry {
    const struct project_setting *setting;
    char *value;
    size_t line;
};

struct project_file { /* Starts as {0}. */
    char *folder;
    struct project_entry *entries;
    size_t count;
};

/* Messages give the line's number. ST_NEWER: a later version. Free *out in either case. */
MUST_CHECK enum status project_file_parse(struct bytes text, struct project_file *out,
                                          struct error *err);
void project_file_free(struct project_file *file);

/* These change a text, and leave its other lines and its comments as they are. */
/* Begins the text if it is empty. */
MUST_CHECK enum status project_file_set_folder(struct buffer *text, const char *folder,
                                               struct error *err);
/* Replaces the value. One that repeats is added, or replaces the same value or variable. */
MUST_CHECK enum status project_file_set(struct buffer *text, const struct project_setting *setting,
                                        const char *value, struct error *err);
void project_file_unset(struct buffer *text, const struct project_setting *setting);

#endif
