# routes.c includes the example plans through the assembler.
$(BUILD)/obj/agent/service/routes.o: agent/service/examples.json
