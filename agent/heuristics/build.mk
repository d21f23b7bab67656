# builtin.c includes the rule files through the assembler, which the compiler's own list misses.
$(BUILD)/obj/agent/heuristics/builtin.o: $(wildcard agent/heuristics/rules/*.rules)
