/* What Python's syntax (python_syntax.c) hands to its meaning (python_call.c).
 *
 * An expression travels between them without comments or white space, with imports and simple
 * variables filled in, and with the value of each string between two marks.
 */
#ifndef NIGHTLOG_RULES_PYTHON_H
#define NIGHTLOG_RULES_PYTHON_H

#include "rules/check.h"

#define PYTHON_STRING_OPEN '\1'
#define PYTHON_STRING_CLOSE '\2'

/* The value, if the expression is one string and nothing else. Otherwise empty. */
struct bytes python_string(struct bytes expression);

/* Checks the command or code that a call of `function` runs, and follows os.chdir(). */
void python_follow_call(struct check *check, struct bytes function, struct bytes arguments,
                        struct bytes source);

/* Tries the rules on a chain such as a.b(c).d(). */
void python_check_chain(struct check *check, struct bytes chain, struct bytes source,
                        uint64_t blocks_before);

#endif
