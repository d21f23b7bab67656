/* Why a verdict is "incomplete", in sentences for the user. */
#ifndef NIGHTLOG_BASE_GAPS_H
#define NIGHTLOG_BASE_GAPS_H

#include "base/json_text.h"
#include "core/check.h"

/* The caller owns the array, which is empty for a verified run. */
json_t *gaps_of_run(const struct run_facts *facts);
/* Appends those that an audit of a whole log can have too. */
void gaps_add_witness_and_blobs(const struct verified_checkpoint *under, uint64_t missing_blobs,
                                const struct error *first_gap, json_t *out);

#endif
