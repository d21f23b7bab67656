/* The pieces that every command prints, as text or as JSON. */
#ifndef NIGHTLOG_CLI_OUTPUT_H
#define NIGHTLOG_CLI_OUTPUT_H

#include "base/json_text.h"
#include "core/verdict.h"
#include "source/trust_options.h"

/* Prints the verdict's word, in colour on a terminal, and two spaces. */
void print_verdict(enum verdict verdict);
/* Prints through text_escape(). */
void print_escaped(struct bytes text);
/* Begins a line of a report: the label, padded. */
void print_label(const char *label);
/* The lines "Checkpoint" and "Witnesses". */
void print_checkpoint(const struct verified_checkpoint *under, const struct policy *policy);
/* What the verdict rests on without proof: each sentence is added to the JSON array `out`. */
void list_assumptions(const struct trust *trust, const struct location *location, json_t *out);
/* The lines "Erasures", from an array of json_of_erasure(). */
void print_erasures(const json_t *erasures);
/* Prints a string member, or any other short text from a run, as row_append_text() writes it. */
void print_member(const json_t *object, const char *key);
void print_untrusted(struct bytes text);
/* Prints each string of a JSON array on a line of its own, under the heading. */
void print_list(const char *heading, const json_t *lines);

/* These take over `object`, which may be NULL for lack of memory. */

/* Each reports the error as --json asks and returns the exit status. */
int report_error(const struct options *options, const struct error *err);
int report_error_with(const struct options *options, const struct error *err, json_t *object);
/* For struct command. */
int report_refusal(const struct error *err, int argc, char *const *argv);

/* Prints the object with "verdict" first, and returns the exit status. */
int print_json(enum verdict verdict, json_t *object);
/* The same, but leaves the object open for more members. False if nothing was printed. */
MUST_CHECK bool print_json_start(enum verdict verdict, json_t *object);
/* Appends the value in ASCII, so that it is safe on a terminal too. */
void append_json(struct buffer *out, json_t *object);

json_t *json_of_id(const struct hash *id);
json_t *json_of_count(uint64_t count);
/* {"origin", "size", "root", "key", "witnessed", "witnesses": [{"name", "time"}], "checkpoint"} */
json_t *json_of_checkpoint(const struct verified_checkpoint *under, const struct policy *policy);
json_t *json_of_erasure(const struct admin_erasure *erasure, uint64_t blobs);
/* Of a value that dcbor_take_value() accepted. Byte strings become {"hex": …}. */
json_t *json_of_cbor(struct bytes value);

/* For a JSON array that is wrong unless it is whole: returns it with `item` appended, or frees both
 * and returns NULL. Accepts NULL for either. */
MUST_CHECK json_t *append_or_free(json_t *list, json_t *item);
/* Parses a blob that lists things for a report. NULL if it is not JSON, or is over 2 MiB. */
json_t *parse_listing(struct bytes content);

/* "s" unless the count is 1. */
const char *plural(uint64_t count);

#endif
