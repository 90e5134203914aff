# `make bench` measures what docs/performance.md shows. For some parts: make bench PARTS='reads soak'

BENCH_PROGRAMS := $(addprefix $(BUILD)/tests/bench/,bare fleet meter writers)
NOMAD := $(BUILD)/nomad

.PHONY: bench bench-baseline bench-docs bench-peers bench-programs

$(BUILD)/tests/bench/meter: $(call objects,tests/bench/probes_*.c)
$(BENCH_PROGRAMS): %: %.o $(ARCHIVE)
	@echo "  LD $@"
	@$(LINK) -o $@ $(filter %.o,$^) $(ARCHIVE) $(LIBS)

# libfuse3-dev has this source. If dpkg leaves out docs, point FUSE_EXAMPLES at a copy.
FUSE_EXAMPLES ?= /usr/share/doc/libfuse3-dev/examples
$(BUILD)/tests/bench/passthrough: $(FUSE_EXAMPLES)/passthrough.c
	@echo "  CC $@"
	@mkdir -p $(@D)
	@$(CC) -O2 -w -o $@ $< $$(pkg-config --cflags --libs fuse3)

bench-programs: $(BUILD)/tests/bench/passthrough
bench-programs: all release-1 $(BENCH_PROGRAMS)

BENCH = env PYTHONPATH=tests/e2e:tests/storm PATH="$(abspath $(NOMAD))/bin:$$PATH" \
	TOPOFS_RELEASE_1=$(abspath $(RELEASE_1_BUILD)) $(PYTHON) tests/bench/main.py

bench:
	@$(NEED) build run test
	@$(MAKE) $(CORES) bench-programs
	@$(WITH_STORM) $(BENCH) $(PARTS)

# Compares today's programs with those of the commit BASELINE, side by side.
BASELINE ?= $(RELEASE_1_COMMIT)
bench-baseline:
	@$(NEED) build run test
	@rm -rf $(BUILD)/baseline && mkdir -p $(BUILD)/baseline
	@git archive -o $(BUILD)/baseline.tar $(BASELINE)
	@tar -xf $(BUILD)/baseline.tar -C $(BUILD)/baseline && rm $(BUILD)/baseline.tar
	@$(MAKE) $(CORES) -C $(BUILD)/baseline all BUILD=$(abspath $(BUILD)/baseline/build) WERROR=
	@TOPOFS_BASELINE=$(abspath $(BUILD)/baseline/build) $(MAKE) --no-print-directory bench PARTS=baseline

# Puts the last run of each part into the page.
bench-docs:
	@TOPOFS_BUILD=$(abspath $(BUILD)) $(BENCH) --publish docs/performance.md

bench-peers: storm
	micromamba create --yes --quiet --prefix $(abspath $(NOMAD)) --override-channels \
		--channel conda-forge nomad
