/* Every run that an audit has met. Those in recent use are in memory, the rest in a temporary
 * database. */
#ifndef NIGHTLOG_SOURCE_RUN_LIST_H
#define NIGHTLOG_SOURCE_RUN_LIST_H

#include "core/admin.h"

struct run_list;

struct listed_run {
    char name[RUN_NAME_MAX_BYTES + 1];
    struct run_head head;
    uint64_t commits; /* 0 for one that is new. */
    uint64_t first_index;
    uint64_t last_time_ms;
    uint64_t findings, warnings;
    const char *status; /* From commit_seal_status(), or NULL. */
    bool reported;
};

struct run_list *run_list_create(void); /* NULL if memory ran out. */
void run_list_free(struct run_list *list);

/* Finds the run, or adds it with its name alone. *out may be changed until the next call. */
MUST_CHECK enum status run_list_get(struct run_list *list, struct bytes name,
                                    struct listed_run **out, struct error *err);
/* Visits the runs in the order of their first commits. */
MUST_CHECK enum status run_list_each(struct run_list *list,
                                     void (*visit)(void *context, const struct listed_run *run),
                                     void *context, struct error *err);

#endif
