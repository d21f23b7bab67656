#include "sandbox/payload.h"

#ifndef PAYLOAD_FOLDER /* The assembler then looks along its own include path. */
#define PAYLOAD_FOLDER ""
#endif

#define EMBED(name, file)                                                                          \
    __asm__(".pushsection .rodata\n"                                                               \
            ".balign 8\n"                                                                          \
            ".globl " #name "_size, " #name "_data\n"                                              \
            ".hidden " #name "_size, " #name "_data\n" #name "_size: .quad 2f - 1f\n" #name        \
            "_data:\n"                                                                             \
            "1: .incbin \"" PAYLOAD_FOLDER file "\"\n"                                             \
            "2: .popsection\n");                                                                   \
    extern const uint64_t name##_size;                                                             \
    extern const uint8_t name##_data[]

EMBED(embedded_init, "init");
EMBED(embedded_nss, "nss.so");

struct bytes payload_init(void)
{
    return bytes_of(embedded_init_data, embedded_init_size);
}

struct bytes payload_nss(void)
{
    return bytes_of(embedded_nss_data, embedded_nss_size);
}
