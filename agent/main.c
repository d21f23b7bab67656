#include "cli/commands.h"

int main(int argc, char **argv)
{
    static const struct command *const commands[] = {
        &wrap_command,   &run_command,    &init_command,        &exec_command,
        &serve_command,  &worker_command, &record_command,      &forward_command,
        &hook_command,   &apply_command,  &scan_command,        &pin_command,
        &keygen_command, &doctor_command, &empty_trash_command, NULL,
    };
    static const struct program agent = {
        "nightlog-agent",
        "Runs a task in a sandbox, and signs a record of every step.",
        commands,
    };
    return program_main(&agent, argc, argv);
}
