# The assembler includes these, so the compiler does not list them as dependencies.
$(BUILD)/obj/agent/workspace/repository.o: $(wildcard agent/workspace/scripts/*.sh)
