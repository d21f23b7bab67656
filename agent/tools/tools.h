/* The tools that a plan or a model may call: `shell`, `python`, and the user's own. */
#ifndef NIGHTLOG_TOOLS_TOOLS_H
#define NIGHTLOG_TOOLS_TOOLS_H

#include "lib/hash.h"

#include <jansson.h>

#define TOOLS_LOCK_FILE "tools.lock"
#define TOOLS_MAX 64
#define TOOL_MAX_TEXT_BYTES (4U << 20) /* Of a command, code or argv. */

struct tools; /* Not thread-safe. */

enum tool_kind {
    TOOL_SHELL,
    TOOL_PYTHON,
    TOOL_ARGV, /* A user's. */
};

struct tool { /* Lasts until tools_close(). */
    const char *name;
    const char *description;
    json_t *parameters; /* A JSON Schema of type "object". Borrowed: change nothing in it. */
    enum tool_kind kind;
    struct hash hash; /* Of the definition and, for a user's tool, the program, as pinned. */
};

/* Loads the built-in tools and, unless `folder` is NULL, the user's, which must all be pinned. One
 * that has changed since is loaded all the same: see tools_check(). The caller owns *out, which is
 * NULL on failure. */
MUST_CHECK enum status tools_open(const char *folder, struct tools **out, struct error *err);

const struct tool *tools_at(const struct tools *tools, size_t i); /* NULL past the last one. */
const struct tool *tools_find(const struct tools *tools, const char *name); /* NULL if none. */

struct tool_drift {
    const char *part; /* "definition" or "program". NULL if the tool is as it was pinned. */
    struct hash pinned;
    bool missing; /* It cannot be read, so there is no `found`. */
    struct hash found;
};

/* Hashes the tool's definition and program again. Unless it is NULL, `program` is replaced with
 * the very bytes that were hashed: run those, not the file. */
MUST_CHECK enum status tools_check(const struct tools *tools, const struct tool *tool,
                                   struct tool_drift *drift, struct buffer *program,
                                   struct error *err);

/* Checks the arguments against the tool's schema and appends what is to run: the command, the code,
 * or the argv as a JSON array. ST_USAGE says what is wrong, in words fit for a model. */
MUST_CHECK enum status tool_expand(const struct tool *tool, const json_t *arguments,
                                   struct buffer *out, struct error *err);

void tools_close(struct tools *tools); /* Accepts NULL. */

/* Writes the folder's lock file, and appends a line for each tool to `report`. */
MUST_CHECK enum status tools_pin(const char *folder, struct buffer *report, struct error *err);

#endif
