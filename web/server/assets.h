/* The viewer and console: one page, carried inside the program. */
#ifndef NIGHTLOG_SERVER_ASSETS_H
#define NIGHTLOG_SERVER_ASSETS_H

#include "server/request.h"

/* The handler of `GET /`. It is quick and ignores its context. The page holds no secret, so the
 * route needs no token. Its Content-Security-Policy lets just its own script and style run. */
void assets_get_page(void *context, struct request *request);

#endif
