# Builds build/bin/nightlog-verify from this folder alone.

BUILD ?= build
include flags.mk

OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard core/*.c base/*.c source/*.c cli/*.c))
PACKAGE_FLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $(VERIFY_PACKAGES)))

.PHONY: packages clean
.DELETE_ON_ERROR:

$(BUILD)/bin/nightlog-verify: $(OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(MODE_FLAGS) $(LINK_FLAGS) $(LDFLAGS) -pthread -o $@ $^ $$(pkg-config --libs $(VERIFY_PACKAGES))

$(BUILD)/obj/%.o: %.c | packages
	@mkdir -p $(@D)
	$(CC) -std=c17 -D_GNU_SOURCE -I. $(PACKAGE_FLAGS) $(WARNINGS) $(MODE_FLAGS) $(CPPFLAGS) $(CFLAGS) \
		-fPIE -pthread -MMD -MP -c -o $@ $<

packages:
	@pkg-config --short-errors --print-errors $(VERIFY_PACKAGES) || \
		{ echo "README.md lists the packages to install." >&2; exit 1; }

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d)
