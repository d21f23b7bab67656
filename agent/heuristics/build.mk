# builtin.c includes the rule file through the assembler, which the compiler's own list misses.
$(BUILD)/obj/agent/heuristics/builtin.o: agent/heuristics/builtin.rules
