#include "server/assets.h"

/* web/build.mk makes both files, and tells the assembler where they are. */
__asm__(".pushsection .rodata\n"
        "assets_page: .incbin \"nightlog.html\"\n.byte 0\n"
        "assets_policy: .incbin \"nightlog.csp\"\n.byte 0\n"
        ".popsection");

extern const char assets_page[] __attribute__((visibility("hidden")));
extern const char assets_policy[] __attribute__((visibility("hidden")));

void assets_get_page(void *context, struct request *request)
{
    (void)context;
    reply_header(request, "Content-Security-Policy", assets_policy);
    reply_header(request, "Referrer-Policy", "no-referrer");
    reply_header(request, "Cross-Origin-Opener-Policy", "same-origin");
    reply_bytes(request, 200, "text/html; charset=utf-8", bytes_str(assets_page));
}
