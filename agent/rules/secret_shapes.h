/* Finds text in the shape of a well-known token or a private key. */
#ifndef NIGHTLOG_RULES_SECRET_SHAPES_H
#define NIGHTLOG_RULES_SECRET_SHAPES_H

#include "core/bytes.h"

/* No shape looks further back from its start than this. */
#define SHAPES_CONTEXT_BYTES 8
#define SHAPES_PRIVATE_KEY "private-key"

struct shapes; /* Read-only once open, so threads may share it. */

struct shape_match {
    const char *name; /* Lasts until shapes_close(). */
    size_t lead;      /* Where the match starts, with any label such as "Bearer ". */
    size_t start;     /* The secret itself. */
    size_t end;
};

enum shape_result {
    SHAPE_NONE,
    SHAPE_FOUND,
    SHAPE_UNDECIDED, /* It depends on what follows. Only `lead` is set. */
    SHAPE_FAILED,
};

struct shapes *shapes_open(void); /* NULL if memory ran out. */
/* The first match that starts at or after `from`. `more` says that the text may go on. */
enum shape_result shapes_find(const struct shapes *shapes, struct bytes text, size_t from,
                              bool more, struct shape_match *match);
/* How many bytes at the start of `text` are the end of a private key whose start is missing. */
size_t shapes_key_remainder(struct bytes text);
void shapes_close(struct shapes *shapes); /* Accepts NULL. */

#endif
