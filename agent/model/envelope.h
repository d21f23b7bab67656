/* The body of a server's reply as one JSON value, however it was padded or streamed. */
#ifndef NIGHTLOG_MODEL_ENVELOPE_H
#define NIGHTLOG_MODEL_ENVELOPE_H

#include "base/json_text.h"

/* Skips keep-alive spaces and comment lines. Server-sent events, which some gateways send though
 * none were asked for, are joined into the completion that they spell out, or give the first that
 * is an error. NULL if the body is neither, or the events stop early. The caller owns the value. */
json_t *envelope_parse(struct bytes body);

#endif
