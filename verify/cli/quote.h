/* Lines of untrusted text, shown so that none can pass for a line of the report. */
#ifndef NIGHTLOG_CLI_QUOTE_H
#define NIGHTLOG_CLI_QUOTE_H

#include "core/bytes.h"

/* Prints up to max_lines lines, escaped, each behind a bar. On a terminal, long ones are broken
 * here: the terminal's own wrapping would start a line with no bar. False if some were left out. */
bool print_quoted(struct bytes text, size_t max_lines);

#endif
