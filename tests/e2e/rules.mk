# What examples/venv installs, so that its test needs no network.
WHEELS := $(BUILD)/wheels
TEST_PROGRAMS += $(WHEELS)/requirements.txt

$(WHEELS)/requirements.txt: examples/venv/requirements.txt
	@$(PYTHON) -m pip download --quiet --only-binary :all: --dest $(@D) --requirement $<
	@cp $< $@

# With no sanitizer, since whatever a daemon starts loads it too.
WALL_CLOCK := $(BUILD)/tests/e2e/wall_clock.so
TEST_PROGRAMS += $(WALL_CLOCK)

$(WALL_CLOCK): tests/e2e/wall_clock.c Makefile
	@echo "  CC $<"
	@mkdir -p $(@D)
	@$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) -O2 -shared -fPIC -o $@ $<
