#include "commands/commands.h"
#include "confine/confine.h"

int main(int argc, char **argv)
{
    static const struct command *const commands[] = {
        &init_command, &serve_command,  &grant_command, &revoke_command,  &erase_command,
        &root_command, &rotate_command, &move_command,  &witness_command, NULL,
    };
    static const struct program program = {
        "nightlog-logd", "An append-only Merkle log of signed commits.", commands};
    confine_forbid_core_dumps();
    return program_main(&program, argc, argv);
}
