#include "greeting.h"

#include <stdio.h>
#include <string.h>

int main(void)
{
    const char *got = json_string_value(greet("Ada"));
    puts(got);
    return strcmp(got, "Hello, Ada") != 0;
}
