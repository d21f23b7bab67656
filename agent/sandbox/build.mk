# toolchains.c includes the descriptions through the assembler, in the order of their names.
$(BUILD)/toolchains.txt: agent/sandbox/toolchains/builtin \
		$(sort $(wildcard agent/sandbox/toolchains/builtin/*.toolchain))
	@mkdir -p $(@D)
	cat $(filter %.toolchain,$^) > $@

$(BUILD)/obj/agent/sandbox/toolchains/toolchains.o: $(BUILD)/toolchains.txt
$(BUILD)/obj/agent/sandbox/toolchains/toolchains.o: \
	OBJECT_FLAGS = -DDESCRIPTIONS='"$(BUILD)/toolchains.txt"'
