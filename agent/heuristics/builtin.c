/* Carries builtin.rules inside the program. */
#include "heuristics/rule_set.h"

__asm__(".pushsection .rodata\n"
        "builtin_rules_text:\n"
        ".incbin \"agent/heuristics/builtin.rules\"\n"
        ".byte 0\n"
        ".popsection");

extern const char builtin_rules_text[] __attribute__((visibility("hidden")));

struct bytes rule_file_builtin(void)
{
    return bytes_str(builtin_rules_text);
}
