# builtin.c includes the rule files through the assembler, which the compiler's own list misses.
$(BUILD)/obj/agent/rules/builtin.o: $(wildcard agent/rules/builtin/*.rules)
