#include "greeting.h"

json_t *greet(const char *name)
{
    return json_sprintf("Hello, %s", name);
}
