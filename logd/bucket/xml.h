/* The two XML replies of S3 that matter here: a page of a listing, and an error. */
#ifndef NIGHTLOG_BUCKET_XML_H
#define NIGHTLOG_BUCKET_XML_H

#include "core/buffer.h"

struct xml_reply { /* Starts as {0}. */
    bool is_listing;
    struct buffer keys; /* Each ends with a newline. One that holds a newline is left out. */
    bool truncated;
    struct buffer token; /* For the next page. */
    struct buffer code, message;
};

/* ST_MALFORMED unless it is XML without a DTD. Free *out in either case. */
MUST_CHECK enum status xml_reply_parse(struct bytes in, struct xml_reply *out, struct error *err);
void xml_reply_free(struct xml_reply *reply);

#endif
