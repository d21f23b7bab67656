/* URLs within other text. */
#ifndef NIGHTLOG_BASE_URL_H
#define NIGHTLOG_BASE_URL_H

#include "core/buffer.h"

/* Appends `text` without the user and password of its URLs. An ssh URL keeps a bare user name. */
void url_scrub(struct bytes text, struct buffer *out);

#endif
