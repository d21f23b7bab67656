/* The programs of inside/, as built by agent/build.mk. */
#ifndef NIGHTLOG_SANDBOX_PAYLOAD_H
#define NIGHTLOG_SANDBOX_PAYLOAD_H

#include "core/bytes.h"

struct bytes payload_init(void);
struct bytes payload_nss(void);

#endif
