/* The lock file of a tools folder. No I/O. */
#ifndef NIGHTLOG_TOOLS_LOCK_H
#define NIGHTLOG_TOOLS_LOCK_H

#include "base/files.h"
#include "tools/schema.h"
#include "tools/tools.h"

#define LOCK_MAX_BYTES (2U << 20)
#define PROGRAM_MAX_BYTES (1U << 30)

struct pinned_program {
    size_t word;      /* Which word of the argv names it. */
    struct path path; /* Absolute, or relative to the tools folder. */
    struct hash hash;
};

struct pin {
    char name[NAME_MAX_BYTES + 1];
    char file[NAME_MAX + 1]; /* The definition's name in the folder. */
    struct hash definition;
    struct pinned_program programs[TOOL_MAX_PROGRAMS];
    size_t program_count;
};

struct lock { /* Starts as {0}. The caller frees pins. */
    struct pin *pins;
    size_t count;
};

MUST_CHECK enum status lock_parse(struct bytes file, struct lock *out, struct error *err);
void lock_encode(const struct lock *lock, struct buffer *out);

#endif
