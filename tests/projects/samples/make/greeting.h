#ifndef GREETING_H
#define GREETING_H

#include <jansson.h>

json_t *greet(const char *name);

#endif
