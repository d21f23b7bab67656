/* A new working folder for each test, removed afterwards. */
#ifndef NIGHTLOG_TESTS_SCRATCH_H
#define NIGHTLOG_TESTS_SCRATCH_H

#include "unit/unit.h"

#include <sys/types.h>

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

int scratch_enter(void **state);
int scratch_leave(void **state);

const char *scratch_path(void); /* Absolute, with no symbolic link in it. */
void scratch_write(const char *path, const char *text, mode_t mode);

#endif
