# The viewer as one file, which opens from disk and which both daemons carry and serve.
PAGE := $(BUILD)/nightlog.html
PAGE_POLICY := $(BUILD)/obj/web/nightlog.csp

all: $(PAGE)

$(PAGE) $(PAGE_POLICY) &: web/onefile.py $(shell find web/static -type f)
	@mkdir -p $(dir $(PAGE_POLICY))
	$(PYTHON) -B web/onefile.py web/static/index.html $(PAGE) $(PAGE_POLICY)

$(BUILD)/obj/web/server/assets.o: $(PAGE) $(PAGE_POLICY)
$(BUILD)/obj/web/server/assets.o: OBJECT_FLAGS = -Wa,-I$(dir $(PAGE)),-I$(dir $(PAGE_POLICY))
